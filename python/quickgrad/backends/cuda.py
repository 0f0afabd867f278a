"""Whether float32 products on the GPU may round their inputs to TF32 and use tensor cores."""

from quickgrad import _C


class _Matmul:
    __slots__ = ()

    @property
    def allow_tf32(self) -> bool:
        return _C.allows_tf32()

    @allow_tf32.setter
    def allow_tf32(self, allowed: bool) -> None:
        _C.allow_tf32(allowed)


matmul = _Matmul()


def set_float32_matmul_precision(precision: str) -> None:
    """ "highest", the default, is true float32; "high" and "medium" allow TF32 on the GPU."""
    if precision not in ("highest", "high", "medium"):
        raise ValueError(
            f"set_float32_matmul_precision: expected highest, high or medium, got {precision!r}"
        )
    matmul.allow_tf32 = precision != "highest"


def get_float32_matmul_precision() -> str:
    """Either "highest", or "high" while TF32 is allowed."""
    return "high" if matmul.allow_tf32 else "highest"

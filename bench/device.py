"""Where a run computes. Plain data, so that it can be sent to a worker process."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Device:
    name: str = "cpu"  # or "cuda"
    tf32: bool = False  # Whether products may round their float32 operands to TF32.

    @property
    def is_gpu(self) -> bool:
        return self.name == "cuda"


CPU = Device()

"""Why a file cannot be loaded. Messages are clauses: the caller adds the file's name."""

import pickle


class FormatError(Exception):
    """The file is damaged, beyond a limit, or holds something that quickgrad lacks."""


class NotAllowedError(pickle.UnpicklingError):
    """The file names a function or class that is not on the allow-list."""


def missing_dtype(name: str) -> FormatError:
    return FormatError(
        f"it uses the dtype {name}, which quickgrad lacks; convert such tensors in PyTorch, "
        "for example with .float() or .long(), and save them again"
    )

"""Lets scripts that ask for a GPU fall back to the CPU."""


def is_available() -> bool:
    """False: quickgrad has no GPU back end."""
    return False

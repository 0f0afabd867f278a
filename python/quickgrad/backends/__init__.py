"""Options of the back ends."""

from quickgrad.backends import cuda

__all__ = ["cuda"]

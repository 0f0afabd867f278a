"""Helpers around training."""

from quickgrad.utils import data

__all__ = ["data"]

"""The building blocks of networks: modules, parameters, initialisers and functions."""

from quickgrad.nn import functional, init, modules, utils
from quickgrad.nn.modules import *  # noqa: F403
from quickgrad.nn.parameter import Parameter

__all__ = ["Parameter", "functional", "init", "utils"]
__all__ += modules.__all__

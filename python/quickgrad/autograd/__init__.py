"""Automatic differentiation."""

from quickgrad.autograd.engine import backward, grad
from quickgrad.autograd.grad_mode import enable_grad, no_grad, set_grad_enabled
from quickgrad.autograd.gradcheck import GradcheckError, gradcheck

__all__ = [
    "GradcheckError",
    "backward",
    "enable_grad",
    "grad",
    "gradcheck",
    "no_grad",
    "set_grad_enabled",
]

"""Optimizers and learning-rate schedules."""

from quickgrad.optim import lr_scheduler
from quickgrad.optim.algorithms import SGD, Adadelta, Adagrad, Adam, AdamW, RMSprop
from quickgrad.optim.optimizer import Optimizer

__all__ = ["SGD", "Adadelta", "Adagrad", "Adam", "AdamW", "Optimizer", "RMSprop", "lr_scheduler"]

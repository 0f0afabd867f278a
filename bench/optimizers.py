"""Each optimizer in PyTorch's spelling and in optax's, set to compute the same update."""

from dataclasses import dataclass, field
from typing import Any

# Small enough that no network diverges, however long it is timed.
LEARNING_RATE = 1e-3


@dataclass(frozen=True)
class Optimizer:
    torch_name: str
    optax_name: str
    torch_options: dict[str, Any] = field(default_factory=dict)
    optax_options: dict[str, Any] = field(default_factory=dict)


OPTIMIZERS = {
    "sgd": Optimizer("SGD", "sgd"),
    "momentum": Optimizer("SGD", "sgd", {"momentum": 0.9}, {"momentum": 0.9}),
    "adagrad": Optimizer("Adagrad", "adagrad", optax_options={"initial_accumulator_value": 0.0}),
    "rmsprop": Optimizer("RMSprop", "rmsprop", optax_options={"decay": 0.99, "eps_in_sqrt": False}),
    "adadelta": Optimizer("Adadelta", "adadelta"),
    "adam": Optimizer("Adam", "adam"),
    "adamw": Optimizer("AdamW", "adamw", optax_options={"weight_decay": 0.01}),
}

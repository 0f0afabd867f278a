"""Each optimizer in PyTorch's spelling and in optax's, set to compute the same update."""

from dataclasses import dataclass, field
from typing import Any

# Small enough that no network diverges, however long it is timed.
LEARNING_RATE = 1e-3


@dataclass(frozen=True)
class Optimizer:
    torch_name: str
    optax_name: str
    states: int  # How many tensors it keeps for each parameter.
    torch_options: dict[str, Any] = field(default_factory=dict)
    optax_options: dict[str, Any] = field(default_factory=dict)


OPTIMIZERS = {
    "sgd": Optimizer("SGD", "sgd", 0),
    "momentum": Optimizer("SGD", "sgd", 1, {"momentum": 0.9}, {"momentum": 0.9}),
    "adagrad": Optimizer("Adagrad", "adagrad", 1, optax_options={"initial_accumulator_value": 0.0}),
    "rmsprop": Optimizer(
        "RMSprop", "rmsprop", 1, optax_options={"decay": 0.99, "eps_in_sqrt": False}
    ),
    "adadelta": Optimizer("Adadelta", "adadelta", 2),
    "adam": Optimizer("Adam", "adam", 2),
    "adamw": Optimizer("AdamW", "adamw", 2, optax_options={"weight_decay": 0.01}),
}

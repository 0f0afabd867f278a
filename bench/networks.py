"""The dense networks whose training steps are timed."""

import math
import random
from dataclasses import dataclass

from bench.optimizers import OPTIMIZERS

# Each activation's name as a function (the same in jax.nn) and as a layer.
ACTIVATIONS = {
    "relu": "ReLU",
    "leaky_relu": "LeakyReLU",
    "elu": "ELU",
    "gelu": "GELU",
    "silu": "SiLU",
    "softplus": "Softplus",
    "sigmoid": "Sigmoid",
    "tanh": "Tanh",
}

# Steps cycle through this many ready batches, so the input is not always hot in the cache.
READY_BATCHES = 8


@dataclass(frozen=True)
class Network:
    """A hidden layer is Linear, batch norm (if any), the activation, then dropout (if any)."""

    widths: tuple[int, ...]
    batch: int
    optimizer: str
    activation: str = "relu"
    loss: str = "cross_entropy"  # or "mse"
    batch_norm: bool = False
    dropout: float = 0.0

    def __str__(self) -> str:
        parts = [
            "-".join(map(str, self.widths)),
            f"batch {self.batch}",
            self.optimizer,
            len(self.widths) > 2 and self.activation,
            self.loss == "mse" and "mse",
            self.batch_norm and "batch norm",
            self.dropout and f"dropout {self.dropout}",
        ]
        return ", ".join(str(part) for part in parts if part)


# Each workload with the ratio it should reach against the fastest peer.
WORKLOADS = {
    "linreg": (Network((2, 1), 10, "sgd", loss="mse"), 2.0),
    "phone": (Network((20, 128, 256, 4), 8, "sgd"), 3.0),
    "phone-deep": (Network((20, 128, 256, 512, 128, 4), 8, "adam"), 2.5),
    "digits-16": (Network((784, 16, 16, 10), 32, "sgd", "sigmoid"), 3.0),
    "mlp-bn": (
        Network((784, 100, 100, 100, 100, 10), 128, "adam", batch_norm=True, dropout=0.2),
        2.5,
    ),
    "mlp-wide": (Network((784, 1024, 1024, 10), 256, "adam"), 1.25),
}

OTHER_SHAPES = {
    "online": Network((37, 91, 53, 3), 1, "sgd"),
    "tiny": Network((4, 7, 3), 5, "adam", "tanh"),
    "binary": Network((30, 65, 33, 2), 16, "adamw", "leaky_relu"),
    "regression": Network((13, 50, 50, 1), 33, "rmsprop", "elu", loss="mse"),
    "deep": Network((48, *[47] * 9, 6), 24, "momentum", "silu"),
    "odd": Network((123, 257, 129, 11), 63, "adam", "gelu"),
    "many-inputs": Network((3001, 40, 20), 17, "adagrad"),
    "many-classes": Network((100, 150, 1000), 100, "momentum"),
    "normalised": Network((54, 200, 99, 7), 250, "adamw", batch_norm=True, dropout=0.1),
    "autoencoder": Network((300, 75, 9, 75, 300), 50, "adadelta", "sigmoid", loss="mse"),
    "batch-1000": Network((90, 127, 63, 26), 1000, "sgd", "softplus"),
    "batch-4096": Network((28, 64, 64, 5), 4096, "adam"),
}


def draw_networks(count: int, seed: int) -> dict[str, Network]:
    """Random networks, to show whether speed holds on shapes that nobody tuned for."""
    rng = random.Random(seed)

    def size(low: int, high: int) -> int:
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    def network() -> Network:
        hidden = [size(8, 512) for _ in range(rng.randint(1, 4))]
        batch = size(1, 4096)
        return Network(
            widths=(size(2, 1000), *hidden, size(2, 200)),
            batch=batch,
            optimizer=rng.choice(list(OPTIMIZERS)),
            activation=rng.choice(list(ACTIVATIONS)),
            batch_norm=rng.random() < 0.25 and batch > 1,
            dropout=rng.choice([0.0, 0.0, 0.0, 0.2]),
        )

    return {f"draw-{seed}-{index}": network() for index in range(count)}

"""Load a trained 784-50-100-10 network from NumPy arrays; it scores 0.9352 on MNIST's test set.

    python examples/book_weights.py mlp.npz MNIST_FOLDER

The archive holds W1, b1, W2, b2, W3 and b3.
Weights: Koki Saitoh, "Deep Learning from Scratch" (MIT licence).
Data: the MNIST database of handwritten digits, by Y. LeCun, C. Cortes and C. J. C. Burges.
"""

import argparse
import sys
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from mnist import accuracy, load_mnist

import quickgrad as qg
from quickgrad import nn


def read_state_dict(path: Path) -> dict[str, qg.Tensor]:
    arrays = np.load(path)
    state = {}
    for number, position in ((1, 0), (2, 2), (3, 4)):
        # The book stores weights as (inputs, outputs); Linear's are (outputs, inputs).
        state[f"{position}.weight"] = qg.from_numpy(arrays[f"W{number}"]).T
        state[f"{position}.bias"] = qg.from_numpy(arrays[f"b{number}"])
    return state


def main() -> None:
    parser = argparse.ArgumentParser(description="Score the book's trained network on MNIST.")
    parser.add_argument("weights", type=Path, help="the book's weights, as an .npz archive")
    parser.add_argument("folder", type=Path, help="holds MNIST's IDX files")
    args = parser.parse_args()

    model = nn.Sequential(
        nn.Linear(784, 50), nn.Sigmoid(), nn.Linear(50, 100), nn.Sigmoid(), nn.Linear(100, 10)
    )
    try:
        model.load_state_dict(read_state_dict(args.weights))
    except OSError as error:
        sys.exit(f"{args.weights}: {error.strerror}")
    except (LookupError, ValueError, RuntimeError, EOFError, BadZipFile):
        sys.exit(f"{args.weights}: not an .npz archive of a 784-50-100-10 network's W1 to b3")
    print(f"test accuracy {accuracy(model, *load_mnist(args.folder, 't10k')):.4f}")


if __name__ == "__main__":
    main()

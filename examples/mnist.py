"""Train a dense network on MNIST to a test accuracy above 0.97.

    python examples/mnist.py FOLDER

FOLDER holds the four IDX files (train-images-idx3-ubyte and so on), gzipped or not.
Data: the MNIST database of handwritten digits, by Y. LeCun, C. Cortes and C. J. C. Burges.
"""

import argparse
import gzip
import sys
import zlib
from pathlib import Path

import numpy as np

import quickgrad as qg
from quickgrad import nn, optim
from quickgrad.utils.data import DataLoader, TensorDataset

EPOCHS = 6


def read_idx(path: Path, dimensions: int) -> np.ndarray:
    """The bytes of an IDX file: after a four-byte type come its big-endian sizes, then the data."""
    if not path.exists():
        path = path.with_suffix(".gz")
    try:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        shape = np.frombuffer(data, ">u4", count=dimensions, offset=4)
        return np.frombuffer(data, np.uint8, offset=4 + 4 * dimensions).reshape(shape)
    except (ValueError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        sys.exit(f"{path}: not a whole IDX file ({error})")
    except OSError as error:
        sys.exit(f"{path}: {error.strerror}")


def load_mnist(folder: Path, part: str) -> tuple[qg.Tensor, qg.Tensor]:
    """The "train" or "t10k" images, as rows of 784 pixels from 0 to 1, and their labels."""
    images = read_idx(folder / f"{part}-images-idx3-ubyte", dimensions=3)
    labels = read_idx(folder / f"{part}-labels-idx1-ubyte", dimensions=1)
    return qg.tensor(images).flatten(1) / 255, qg.tensor(labels).long()


def accuracy(model: nn.Module, images: qg.Tensor, labels: qg.Tensor) -> float:
    with qg.no_grad():
        return (model(images).argmax(1) == labels).float().mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a dense network on MNIST.")
    parser.add_argument("folder", type=Path, help="holds MNIST's four IDX files")
    parser.add_argument("--seed", type=int, default=0, help="for the weights and the batches")
    args = parser.parse_args()
    train_set = TensorDataset(*load_mnist(args.folder, "train"))
    test_images, test_labels = load_mnist(args.folder, "t10k")

    qg.manual_seed(args.seed)
    loader = DataLoader(train_set, batch_size=128, shuffle=True)
    model = nn.Sequential(
        nn.Linear(784, 100),
        nn.ReLU(),
        nn.Linear(100, 100),
        nn.ReLU(),
        nn.Linear(100, 100),
        nn.ReLU(),
        nn.Linear(100, 100),
        nn.ReLU(),
        nn.Linear(100, 10),
    )
    criterion = nn.CrossEntropyLoss()
    optimizer = optim.Adam(model.parameters(), lr=3e-3)
    # At a constant rate the final accuracy lands on either side of 0.97, depending on the seed.
    scheduler = optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=EPOCHS)

    for epoch in range(1, EPOCHS + 1):
        total_loss = 0.0
        for x, y in loader:
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            loss.backward()
            optimizer.step()
            total_loss += loss.item()
        scheduler.step()
        print(f"epoch {epoch}/{EPOCHS}  loss {total_loss / len(loader):.4f}")

    print(f"test accuracy {accuracy(model, test_images, test_labels):.4f}")


if __name__ == "__main__":
    main()

"""Predict a phone's price range (0 to 3) from its specifications, to about 0.90 accuracy.

    python examples/phone_prices.py train.csv

Data: train.csv of "Mobile Price Classification", by iabhishekofficial on Kaggle.
"""

import argparse
import csv
import math
import sys

import numpy as np

import quickgrad as qg
from quickgrad import nn, optim
from quickgrad.utils.data import DataLoader, TensorDataset

FEATURES = [
    "battery_power", "blue", "clock_speed", "dual_sim", "fc", "four_g", "int_memory", "m_dep",
    "mobile_wt", "n_cores", "pc", "px_height", "px_width", "ram", "sc_h", "sc_w", "talk_time",
    "three_g", "touch_screen", "wifi",
]  # fmt: skip
LABEL = "price_range"
CLASSES = 4
EPOCHS = 50


def parse_cell(text: str, column: str, line: int) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"line {line}: {column} is {text!r}, not a finite number")
    if column == LABEL and value not in range(CLASSES):
        raise ValueError(f"line {line}: {column} is {text!r}, not a class from 0 to {CLASSES - 1}")
    return value


def read_table(path: str) -> tuple[np.ndarray, np.ndarray]:
    """The features and the labels. Columns are found by name; others are left out."""
    columns = [*FEATURES, LABEL]
    with open(path, newline="", encoding="utf-8-sig") as file:
        reader = csv.reader(file)
        header = [name.strip() for name in next(reader, [])]
        if missing := [name for name in columns if name not in header]:
            raise ValueError(f"no column named {', '.join(missing)}")
        rows = []
        for cells in filter(None, reader):  # Blank lines hold no phone.
            line = reader.line_num
            if len(cells) != len(header):
                raise ValueError(f"line {line}: {len(cells)} cells for {len(header)} columns")
            row = dict(zip(header, cells, strict=True))
            rows.append([parse_cell(row[name], name, line) for name in columns])
    table = np.array(rows).reshape(-1, len(columns))
    return table[:, :-1], table[:, -1].astype(np.int64)


def hold_out(labels: np.ndarray) -> np.ndarray:
    """A mask that picks a fifth of each class for testing."""
    rng = np.random.default_rng(88)
    is_test = np.zeros(len(labels), dtype=bool)
    for label in range(CLASSES):
        members = rng.permutation(np.flatnonzero(labels == label))
        is_test[members[: len(members) // 5]] = True
    if not is_test.any():
        raise ValueError(f"{len(labels)} rows are too few to hold out a fifth of any class")
    return is_test


def main() -> None:
    parser = argparse.ArgumentParser(description="Predict phones' price ranges.")
    parser.add_argument("csv", help="the data set's train.csv")
    parser.add_argument("--seed", type=int, default=0, help="for the weights and the batches")
    args = parser.parse_args()
    try:
        features, labels = read_table(args.csv)
        is_test = hold_out(labels)
    except OSError as error:
        sys.exit(f"{args.csv}: {error.strerror}")
    except (ValueError, csv.Error) as error:
        sys.exit(f"{args.csv}: {error}")

    # The test rows play no part in the scaling.
    mean, std = features[~is_test].mean(0), features[~is_test].std(0)
    features = ((features - mean) / np.where(std > 0, std, 1)).astype(np.float32)
    train_set = TensorDataset(qg.from_numpy(features[~is_test]), qg.from_numpy(labels[~is_test]))

    qg.manual_seed(args.seed)
    loader = DataLoader(train_set, batch_size=8, shuffle=True)
    model = nn.Sequential(
        nn.Linear(len(FEATURES), 128),
        nn.ReLU(),
        nn.Linear(128, 256),
        nn.ReLU(),
        nn.Linear(256, 512),
        nn.ReLU(),
        nn.Linear(512, 128),
        nn.ReLU(),
        nn.Linear(128, CLASSES),
    )
    criterion = nn.CrossEntropyLoss()
    optimizer = optim.Adam(model.parameters(), lr=1e-4)

    for epoch in range(1, EPOCHS + 1):
        total_loss = 0.0
        for x, y in loader:
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            loss.backward()
            optimizer.step()
            total_loss += loss.item()
        if epoch % 5 == 0:
            print(f"epoch {epoch:2}/{EPOCHS}  loss {total_loss / len(loader):.4f}")

    with qg.no_grad():
        predictions = model(qg.from_numpy(features[is_test])).argmax(1).numpy()
    print(f"test accuracy {(predictions == labels[is_test]).mean():.4f}")


if __name__ == "__main__":
    main()

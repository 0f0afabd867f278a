"""Classify the 8x8 handwritten digits that come with scikit-learn.

    python examples/digits.py

Data: E. Alpaydin and C. Kaynak, "Optical Recognition of Handwritten Digits", UCI Machine Learning
Repository.
"""

from sklearn.datasets import load_digits

import quickgrad as qg
from quickgrad import nn, optim
from quickgrad.utils.data import DataLoader, TensorDataset

EPOCHS = 20


def main() -> None:
    qg.manual_seed(0)
    digits = load_digits()
    images = qg.tensor(digits.data, dtype=qg.float32) / 16
    labels = qg.tensor(digits.target, dtype=qg.int64)
    order = qg.randperm(len(images))
    test, train = order[:360], order[360:]
    loader = DataLoader(TensorDataset(images[train], labels[train]), batch_size=32, shuffle=True)

    model = nn.Sequential(
        nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 10)
    )
    criterion = nn.CrossEntropyLoss()
    optimizer = optim.Adam(model.parameters(), lr=3e-3)

    for epoch in range(1, EPOCHS + 1):
        total_loss = 0.0
        for x, y in loader:
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            loss.backward()
            optimizer.step()
            total_loss += loss.item()
        print(f"epoch {epoch:2}/{EPOCHS}  loss {total_loss / len(loader):.4f}")

    with qg.no_grad():
        correct = model(images[test]).argmax(1) == labels[test]
    print(f"test accuracy {correct.float().mean().item():.4f}")


if __name__ == "__main__":
    main()

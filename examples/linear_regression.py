"""Recover w = [2, -3.4] and b = 4.2 from noisy samples of y = x @ w + b.

python examples/linear_regression.py
"""

import quickgrad as qg
from quickgrad import nn, optim
from quickgrad.utils.data import DataLoader, TensorDataset


def main() -> None:
    qg.manual_seed(0)
    features = qg.randn(1000, 2)
    targets = features @ qg.tensor([[2.0], [-3.4]]) + 4.2 + 0.01 * qg.randn(1000, 1)
    loader = DataLoader(TensorDataset(features, targets), batch_size=10, shuffle=True)

    model = nn.Linear(2, 1)
    criterion = nn.MSELoss()
    optimizer = optim.SGD(model.parameters(), lr=0.03)

    for epoch in range(1, 4):
        for x, y in loader:
            optimizer.zero_grad()
            loss = criterion(model(x), y)
            loss.backward()
            optimizer.step()
        with qg.no_grad():
            print(f"epoch {epoch}  loss {criterion(model(features), targets).item():.6f}")

    w1, w2 = model.weight[0].tolist()
    print(f"w = [{w1:.3f}, {w2:.3f}], b = {model.bias.item():.3f}")


if __name__ == "__main__":
    main()

"""The table of layers and parameter counts."""

from itertools import pairwise

import pytest

import quickgrad as qg
from quickgrad import nn


def dense(*widths):
    return nn.Sequential(*(nn.Linear(*pair) for pair in pairwise(widths)))


@pytest.mark.parametrize(
    ("widths", "per_layer", "total"),
    [((3, 3, 2, 2), [12, 8, 6], 26), ((784, 16, 16, 10), [12_560, 272, 170], 13_002)],
)
def test_known_parameter_counts(widths, per_layer, total, capsys):
    result = qg.summary(dense(*widths), (widths[0],))
    assert [row.params for row in result.rows] == per_layer
    assert result.total_params == total
    assert f"Total params: {total:,}\n" in capsys.readouterr().out


def test_printed_table(capsys):
    model = nn.Sequential(nn.Flatten(), nn.Sequential(nn.Linear(784, 400), nn.BatchNorm1d(400)))
    model[1][1].requires_grad_(False)
    result = qg.summary(model, input_size=(1, 28, 28), batch_size=8)
    printed = capsys.readouterr().out
    assert printed == f"{result}\n"
    assert printed.splitlines() == [
        "----------------------------------------------------------------",
        "        Layer (type)               Output Shape          Param #",
        "================================================================",
        "           Flatten-1                   [8, 784]                0",
        "            Linear-2                   [8, 400]          314,000",
        "       BatchNorm1d-3                   [8, 400]              800",
        "================================================================",
        "Total params: 314,800",
        "Trainable params: 314,000",
        "Non-trainable params: 800",
        "Params size (MB): 1.20",
        "----------------------------------------------------------------",
    ]


@pytest.mark.parametrize("input_size", [3, (3,), [3], [(3,)], qg.Size([3])])
def test_spellings_of_the_input_size(input_size):
    assert qg.summary(nn.Linear(3, 2), input_size).rows == [("Linear-1", [-1, 2], 8)]


def test_batch_of_one_with_batch_norm_in_float64():
    assert qg.summary(nn.BatchNorm1d(3).double(), 3, 1).rows[0].output_shape == [1, 3]


def test_several_inputs_and_outputs_and_own_parameters():
    class Pair(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = nn.Parameter(qg.ones(5))
            self.used, self.unused = nn.Linear(3, 4), nn.Linear(1, 1)

        def forward(self, a, b):
            return self.used(a), b * self.scale

    result = qg.summary(Pair(), [(3,), (5,)])
    assert result.rows == [("Linear-1", [-1, 4], 16), ("Pair-2", [[-1, 4], [-1, 5]], 5)]
    assert result.total_params == 23


def test_shared_parameters_count_once():
    layer = nn.Linear(2, 2)
    result = qg.summary(nn.Sequential(layer, layer), 2)
    assert ([row.params for row in result.rows], result.total_params) == ([6, 0], 6)


class Restless(nn.Module):
    """Draws random numbers and changes its buffers in any mode."""

    def __init__(self):
        super().__init__()
        self.register_buffer("calls", qg.zeros(1))
        self.register_buffer("last", None)

    def forward(self, x):
        self.calls += 1
        self.last = x
        return x + qg.randn_like(x)


@pytest.mark.parametrize("fails", [False, True])
def test_leaves_no_trace(fails):
    model = nn.Sequential(Restless(), nn.BatchNorm1d(3), nn.Dropout().eval(), nn.Linear(3, 1))

    def observe():
        state = {key: value.tolist() for key, value in model.state_dict().items()}
        flags = [(module.training, module._is_intercepted) for module in model.modules()]
        return state, flags, qg.get_rng_state().tolist(), qg.is_grad_enabled()

    before = observe()
    if fails:
        with pytest.raises(RuntimeError):
            qg.summary(model, 4)
    else:
        qg.summary(model, 3)
    assert observe() == before


def test_pending_backward_still_works():
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3)).eval()
    loss = model(qg.randn(4, 3)).sum()
    qg.summary(model, 3)
    loss.backward()
    assert model[1].bias.grad.tolist() == [4, 4, 4]


def test_bad_arguments():
    with pytest.raises(TypeError, match=r"model must be an nn\.Module"):
        qg.summary(qg.relu, 3)
    with pytest.raises(TypeError, match="input_size must be a shape"):
        qg.summary(nn.ReLU(), (2.5,))
    with pytest.raises(ValueError, match="batch_size must be positive or -1, got 0"):
        qg.summary(nn.ReLU(), 3, 0)

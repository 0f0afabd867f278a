"""Every layer and loss class against its PyTorch namesake."""

import inspect

import numpy as np
import pytest
import torch

import quickgrad as qg
from quickgrad import nn

LAYERS = [
    ("Identity", (5,), {"unused": True}),
    ("Linear", (4, 3), {}),
    ("Linear", (4, 3, False), {}),
    ("Flatten", (), {}),
    ("Flatten", (0, 1), {}),
    ("Dropout", (0.0,), {}),
    ("Dropout", (1.0, True), {}),
    ("BatchNorm1d", (4,), {}),
    ("BatchNorm1d", (4, 0.1, 0.5), {}),
    ("BatchNorm1d", (4,), {"momentum": None}),
    ("BatchNorm1d", (4,), {"affine": False}),
    ("BatchNorm1d", (4,), {"bias": False}),
    ("BatchNorm1d", (4,), {"track_running_stats": False}),
    ("Sigmoid", (), {}),
    ("Tanh", (), {}),
    ("ReLU", (), {}),
    ("ReLU", (True,), {}),
    ("LeakyReLU", (), {}),
    ("LeakyReLU", (0.2, True), {}),
    ("ELU", (), {}),
    ("ELU", (0.5, True), {}),
    ("GELU", (), {}),
    ("GELU", ("tanh",), {}),
    ("SiLU", (), {}),
    ("SiLU", (True,), {}),
    ("Softplus", (), {}),
    ("Softplus", (2.0, 1.0), {}),
    ("Softmax", (0,), {}),
    ("Softmax", (-1,), {}),
    ("LogSoftmax", (1,), {}),
]

CLASS_WEIGHTS = np.array([0.5, 1.0, 2.0, 3.0], np.float32)
LOSSES = [
    ("L1Loss", "values", {}),
    ("MSELoss", "values", {}),
    ("SmoothL1Loss", "values", {}),
    ("SmoothL1Loss", "values", {"beta": 0.2}),
    ("HuberLoss", "values", {}),
    ("HuberLoss", "values", {"delta": 0.2}),
    ("NLLLoss", "classes", {}),
    ("NLLLoss", "classes", {"weight": CLASS_WEIGHTS, "ignore_index": 1}),
    ("CrossEntropyLoss", "classes", {}),
    ("CrossEntropyLoss", "classes", {"weight": CLASS_WEIGHTS, "ignore_index": 1}),
    ("CrossEntropyLoss", "classes", {"label_smoothing": 0.1}),
    ("CrossEntropyLoss", "values", {"weight": CLASS_WEIGHTS}),
    ("BCELoss", "values", {}),
    ("BCELoss", "values", {"weight": CLASS_WEIGHTS}),
    ("BCEWithLogitsLoss", "values", {}),
    ("BCEWithLogitsLoss", "values", {"weight": CLASS_WEIGHTS, "pos_weight": CLASS_WEIGHTS + 1}),
]


def assert_all_close(ours, theirs):
    for our, their in zip(ours, theirs, strict=True):
        assert tuple(our.shape) == tuple(their.shape)
        np.testing.assert_allclose(
            our.detach().numpy(), their.detach().numpy(), rtol=1e-4, atol=1e-5
        )


def run_layer(lib, layer, shape):
    """Outputs, gradients and state from two training passes and one in evaluation mode."""
    rng = np.random.default_rng(0)

    def draw(size):
        return lib.tensor(rng.standard_normal(tuple(size), dtype=np.float32))

    layer.load_state_dict({name: draw(p.shape) for name, p in layer.named_parameters()}, False)
    results = []
    for training in (True, True, False):
        leaf = draw(shape).requires_grad_()
        input = leaf.clone()
        output = layer.train(training)(input)
        (output * draw(output.shape)).sum().backward()
        results += [input, output, leaf.grad]
    return [*results, *(p.grad for p in layer.parameters()), *layer.state_dict().values()]


@pytest.mark.parametrize("shape", [(6, 4), (3, 4, 4)])
@pytest.mark.parametrize(("name", "args", "kwargs"), LAYERS)
def test_layer_matches_torch(name, args, kwargs, shape):
    ours, theirs = getattr(nn, name)(*args, **kwargs), getattr(torch.nn, name)(*args, **kwargs)
    assert repr(ours) == repr(theirs)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert_all_close(run_layer(qg, ours, shape), run_layer(torch, theirs, shape))


def run_loss(lib, name, target_kind, options):
    rng = np.random.default_rng(0)
    options = {k: lib.tensor(v) if isinstance(v, np.ndarray) else v for k, v in options.items()}
    criterion = getattr(lib.nn, name)(**options)
    input = lib.tensor(rng.uniform(0.1, 0.9, (6, 4)).astype(np.float32), requires_grad=True)
    targets = {
        "classes": np.array([0, 1, 2, 3, 1, 0]),
        "values": rng.dirichlet(np.ones(4), 6).astype(np.float32),
    }
    loss = criterion(input, lib.tensor(targets[target_kind]))
    loss.sum().backward()
    return [loss, input.grad, *criterion.state_dict().values()]


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize(("name", "target_kind", "options"), LOSSES)
def test_loss_matches_torch(name, target_kind, options, reduction):
    case = (name, target_kind, {**options, "reduction": reduction})
    assert_all_close(run_loss(qg, *case), run_loss(torch, *case))


@pytest.mark.parametrize(
    "name", sorted({case[0] for case in LAYERS + LOSSES} - {"Sigmoid", "Tanh"})
)
def test_signature_matches_torch(name):
    """Arguments that follow PyTorch's deprecated ones are keyword-only, so none can be misread."""
    expected, keyword_only = [], False
    for argument in inspect.signature(getattr(torch.nn, name).__init__).parameters.values():
        if argument.name in ("size_average", "reduce"):
            keyword_only = True
        else:
            kind = argument.KEYWORD_ONLY if keyword_only else argument.kind
            expected.append((argument.name, argument.default, kind))
    arguments = inspect.signature(getattr(nn, name).__init__).parameters.values()
    assert [(argument.name, argument.default, argument.kind) for argument in arguments] == expected


def test_loss_weights_follow_the_module_dtype():
    criterion = nn.CrossEntropyLoss(qg.ones(2)).double()
    assert criterion(qg.zeros(1, 2).double(), qg.tensor([0])).item() == pytest.approx(np.log(2))


def test_linear_starts_uniform_within_the_fan_in_bound():
    for parameter in nn.Linear(100, 400).parameters():
        values = parameter.detach().numpy()
        assert 0.095 < np.abs(values).max() <= np.float32(0.1)
        assert values.std() == pytest.approx(0.1 / np.sqrt(3), rel=0.1)


def test_linear_without_inputs_gives_zeros():
    assert nn.Linear(0, 2)(qg.empty(1, 0)).tolist() == [[0, 0]]


@pytest.mark.parametrize(("layer", "args"), [(nn.Linear, (3, 3)), (nn.BatchNorm1d, (3,))])
def test_layers_take_a_dtype(layer, args):
    output = layer(*args, device="cpu", dtype=qg.float64)(qg.randn(2, 3).double())
    assert output.dtype == qg.float64


def test_dropout_acts_only_in_training():
    layer, ones = nn.Dropout(0.75), qg.ones(10_000)
    output = layer(ones).numpy()
    assert set(output) == {0, 4}
    assert (output == 0).mean() == pytest.approx(0.75, abs=0.02)
    assert qg.equal(layer.eval()(ones), ones)


@pytest.mark.parametrize("p", [-0.1, 1.1, float("nan")])
def test_dropout_refuses_a_bad_probability(p):
    with pytest.raises(ValueError, match=f"between 0 and 1, got {p}"):
        nn.Dropout(p)


def state_of(layer):
    return {key: value.tolist() for key, value in layer.state_dict().items()}


@pytest.mark.parametrize("shape", [(1, 3), (4, 2), (3,), (2, 3, 2, 2)])
def test_refused_batch_leaves_batch_norm_unchanged(shape):
    layer = nn.BatchNorm1d(3)
    with pytest.raises((ValueError, RuntimeError)):
        layer(qg.randn(shape))
    assert state_of(layer) == state_of(nn.BatchNorm1d(3))


def test_batch_norm_statistics_can_be_frozen():
    layer = nn.BatchNorm1d(3)
    layer.track_running_stats = False
    assert layer(qg.randn(8, 3) + 5).mean().item() == pytest.approx(0, abs=1e-5)
    assert state_of(layer) == state_of(nn.BatchNorm1d(3))


def test_batch_norm_reset():
    layer = nn.BatchNorm1d(3)
    layer(qg.randn(8, 3))
    nn.init.normal_(layer.weight)
    layer.reset_parameters()
    assert state_of(layer) == state_of(torch.nn.BatchNorm1d(3))

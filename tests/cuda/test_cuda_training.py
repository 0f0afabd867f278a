"""Short training runs, which follow the CPU's."""

import copy
import io
import pickle

import pytest

import quickgrad
from checks import Classifier, assert_all_close, assert_equal
from cuda_checks import emulated_only, shim_count
from quickgrad import nn, optim
from quickgrad.utils.data import DataLoader, TensorDataset

OPTIMIZERS = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "dampening": 0.1, "weight_decay": 0.01}),
    ("SGD", {"momentum": 0.9, "nesterov": True}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.1}),
    ("RMSprop", {"eps": 1e-3}),
    ("RMSprop", {"eps": 1e-3, "momentum": 0.5, "centered": True}),
    ("Adadelta", {}),
    ("Adam", {"eps": 1e-3, "amsgrad": True}),
    ("AdamW", {"eps": 1e-3, "maximize": True}),
]


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS, ids=str)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_ten_steps_follow_the_cpu(name, options, dtype):
    runs = []
    for device in ("cuda", "cpu"):
        quickgrad.manual_seed(1)
        model = Classifier(quickgrad, (40, 37, 5), dtype=dtype, regularised=True, device=device)
        losses = model.train(getattr(optim, name)(model.parameters, lr=0.01, **options), range(10))
        runs.append([quickgrad.tensor(losses, dtype=getattr(quickgrad, dtype)), *model.parameters])
    assert_all_close(*runs, tolerance=1e-4 if dtype == "float32" else 1e-10)


@pytest.mark.parametrize("count", [3, 25, 230])
def test_one_optimizer_takes_many_parameters_of_mixed_kinds(count):
    kinds = [("cuda", quickgrad.float32), ("cuda", quickgrad.float64), ("cuda", quickgrad.float32)]
    parameters = [quickgrad.zeros(3, requires_grad=True)]
    for i in range(count):
        device, dtype = kinds[i % 3]
        parameters.append(
            quickgrad.zeros(i * 211 % 1500, device=device, dtype=dtype, requires_grad=True)
        )
    for i, parameter in enumerate(parameters):
        parameter.grad = quickgrad.full_like(parameter, i)
    optim.SGD(
        [{"params": parameters[:2], "momentum": 0.5}, {"params": parameters[2:]}], lr=1
    ).step()
    assert all((parameter == -i).all() for i, parameter in enumerate(parameters))


def network():
    return nn.Sequential(
        nn.Linear(6, 16),
        nn.BatchNorm1d(16),
        nn.GELU(),
        nn.Dropout(0.1),
        nn.Linear(16, 16),
        nn.ReLU(),
        nn.Linear(16, 3),
    )


def train_step(model, optimizer, x, y):
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(x), y)
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    return loss


@pytest.mark.parametrize("data_device", ["cpu", "cuda"])
def test_a_module_learns_from_a_loader(data_device):
    features = quickgrad.randn(96, 6, device=data_device)
    labels = features[:, :3].argmax(1)
    model = network().to("cuda")
    optimizer = optim.Adam(model.parameters(), 0.03)
    for _ in range(8):
        for x, y in DataLoader(TensorDataset(features, labels), 32, shuffle=True, pin_memory=True):
            train_step(model, optimizer, x.to("cuda", non_blocking=True), y.cuda())
    predictions = model.eval().cpu()(features.cpu()).argmax(1)
    assert (predictions == labels.cpu()).float().mean() > 0.85


@emulated_only
def test_a_steady_step_neither_waits_nor_allocates():
    model = network().cuda()
    optimizer = optim.Adam(model.parameters())
    x, y = quickgrad.randn(8, 6), quickgrad.randint(3, (8,))
    for _ in range(2):
        train_step(model, optimizer, x.cuda(), y.cuda()).item()
    if quickgrad._C.memory_stats("cuda")["cached_bytes"] == 0:
        pytest.skip("the cache is turned off")
    before = shim_count("waits"), quickgrad._C.memory_stats("cuda")["system_allocations"]
    train_step(model, optimizer, x.cuda(), y.cuda())
    assert (shim_count("waits"), quickgrad._C.memory_stats("cuda")["system_allocations"]) == before
    launches = shim_count("launches")
    optimizer.step()
    assert shim_count("launches") == launches + 1


def test_a_checkpoint_resumes_with_the_same_bits():
    x, y = quickgrad.randn(8, 6, device="cuda"), quickgrad.randint(3, (8,), device="cuda")
    model, restored = network().cuda(), network().cuda()
    optimizer, restored_optimizer = (
        optim.Adam(model.parameters()),
        optim.Adam(restored.parameters()),
    )
    train_step(model, optimizer, x, y)
    quickgrad.save([model.state_dict(), optimizer.state_dict()], file := io.BytesIO())
    weights, state = quickgrad.load(io.BytesIO(file.getvalue()))
    restored.load_state_dict(weights)
    restored_optimizer.load_state_dict(state)
    for pair in ((model, optimizer), (restored, restored_optimizer)):
        quickgrad.manual_seed(5)
        train_step(*pair, x, y)
    for ours, theirs in zip(
        restored.state_dict().values(), model.state_dict().values(), strict=True
    ):
        assert_equal(ours, theirs)


@pytest.mark.parametrize(
    ("saved_from", "map_location", "expected"),
    [
        ("cuda", None, "cuda"),
        ("cpu", None, "cpu"),
        ("cuda", "cpu", "cpu"),
        ("cpu", quickgrad.device("cuda"), "cuda"),
        ("cuda", {"cuda:0": "cpu"}, "cpu"),
        ("cuda", lambda storage, location: storage, "cpu"),
        ("cpu", lambda storage, location: storage.cuda(), "cuda"),
    ],
)
def test_map_location(saved_from, map_location, expected):
    tensor = quickgrad.arange(6, device=saved_from).view(2, 3).t()
    quickgrad.save({"a": tensor}, file := io.BytesIO())
    loaded = quickgrad.load(io.BytesIO(file.getvalue()), map_location)["a"]
    assert loaded.device.type == expected
    assert_equal(loaded, tensor)


def test_safetensors_copies_and_summary(tmp_path):
    model = network().cuda()
    nn.init.orthogonal_(model[0].weight)
    quickgrad.save(model.state_dict(), tmp_path / "m.safetensors")
    loaded = quickgrad.load(tmp_path / "m.safetensors", "cuda")
    for weight in (
        loaded["0.weight"],
        copy.deepcopy(model)[0].weight,
        pickle.loads(pickle.dumps(model))[0].weight,
    ):
        assert weight.is_cuda
        assert_equal(weight, model[0].weight)
    assert quickgrad.summary(model, (6,)).total_params == 467

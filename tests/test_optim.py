"""Optimizers: known values, agreement with PyTorch, parameter groups and state."""

import copy
import pickle

import numpy as np
import pytest
import torch

import quickgrad
from checks import (
    FLOATS,
    Classifier,
    GuardedMemory,
    as_array,
    assert_all_close,
    assert_close,
    assert_equal,
    leaves,
    normal,
    run_python,
)
from quickgrad import optim

VARIANTS = {
    "SGD": [
        {"momentum": 0.9, "lr": 0.1},
        {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1, "lr": 0.1},
        {"momentum": 0.8, "dampening": 0.3, "lr": 0.1},
    ],
    "Adagrad": [{"lr_decay": 0.2}, {"initial_accumulator_value": 0.5, "eps": 0.1}],
    "RMSprop": [
        {"alpha": 0.9, "eps": 0.01},
        {"momentum": 0.7},
        {"centered": True},
        {"centered": True, "momentum": 0.7, "weight_decay": 0.1},
    ],
    "Adadelta": [{"rho": 0.5, "eps": 0.01, "lr": 0.3}],
    "Adam": [
        {"betas": (0.5, 0.8), "eps": 0.01, "lr": 0.02},
        {"betas": (0.0, 0.0), "eps": 0.01},
        {"amsgrad": True, "betas": (0.9, 0.5)},
    ],
    "AdamW": [{"amsgrad": True, "betas": (0.9, 0.5), "weight_decay": 0.5, "lr": 0.02}],
}
SHARED_VARIANTS = [{}, {"weight_decay": 0.1}, {"maximize": True, "weight_decay": 0.1}]
CONFIGURATIONS = [
    (name, options) for name, own in VARIANTS.items() for options in SHARED_VARIANTS + own
]
each_configuration = pytest.mark.parametrize(
    ("name", "options"), CONFIGURATIONS, ids=lambda value: str(value).replace(" ", "")
)
each_optimizer = pytest.mark.parametrize("name", VARIANTS)


def build(lib, name, parameters, **options):
    return getattr(lib.optim, name)(parameters, **options)


def set_gradients(lib, parameters, seed):
    for parameter in parameters:
        dtype = as_array(parameter).dtype.name
        parameter.grad = lib.tensor(normal(*parameter.shape, dtype=dtype, seed=seed))


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("SGD", {"momentum": 0.9}, [0.990000, 0.971100]),
        ("Adagrad", {}, [0.990000, 0.982965]),
        ("RMSprop", {"alpha": 0.9}, [0.968377, 0.945788]),
        ("Adam", {"betas": (0.9, 0.99)}, [0.990000, 0.980003]),
    ],
)
def test_known_values_on_a_parabola(name, options, expected, isa):
    w = quickgrad.tensor(1.0, requires_grad=True)
    optimizer = build(quickgrad, name, [w], lr=0.01, **options)
    for value in expected:
        optimizer.zero_grad()
        (w**2 / 2).backward()
        optimizer.step()
        assert w.item() == pytest.approx(value, abs=6e-7)


@each_configuration
@pytest.mark.parametrize("dtype", FLOATS)
def test_ten_training_steps_follow_pytorch(name, options, dtype, isa):
    def train(lib):
        model = Classifier(lib, dtype=dtype)
        losses = model.train(build(lib, name, model.parameters, **options), range(10))
        return [np.array(losses, dtype), *model.parameters]

    assert_all_close(train(quickgrad), train(torch))


@each_configuration
def test_updates_and_state_follow_pytorch_at_every_size(name, options, isa):
    def run(lib):
        shapes = [(), (0,), (3,), (16,), (5, 7), (263, 311), (1,), (4099,)]
        parameters = leaves(lib, *(normal(*shape) for shape in shapes), normal(21, dtype="float64"))
        optimizer = build(lib, name, parameters, **options)
        for seed in (1, 2, 3):
            set_gradients(lib, parameters, seed)
            optimizer.step()
        states = [sorted(optimizer.state[parameter].items()) for parameter in parameters]
        keys = [[key for key, _ in state] for state in states]
        gradients = [parameter.grad for parameter in parameters]
        return keys, parameters + gradients + [value for state in states for _, value in state]

    (keys, tensors), (expected_keys, expected) = run(quickgrad), run(torch)
    assert keys == expected_keys
    assert_all_close(tensors, expected)


@each_optimizer
def test_defaults_are_those_of_pytorch(name):
    ours, theirs = (build(lib, name, leaves(lib, normal(1))).defaults for lib in (quickgrad, torch))
    assert {"lr", "weight_decay"} <= ours.keys()
    assert ours.items() <= theirs.items()


@each_optimizer
def test_edits_to_param_groups_take_effect_at_the_next_step(name):
    def train(lib):
        model = Classifier(lib, dtype="float64")
        first, second, *rest = model.parameters
        groups = [{"params": [first], "lr": 0.05, "name": "first"}, {"params": second}]
        optimizer = build(lib, name, groups, lr=0.01)
        model.train(optimizer, range(2))
        optimizer.param_groups[0]["lr"] *= 0.5
        optimizer.param_groups[1]["weight_decay"] = 0.3
        model.train(optimizer, range(2))
        optimizer.add_param_group({"params": rest, "lr": 0.02})
        for group in optimizer.param_groups:
            edits = {"betas": (0.7, 0.9), "alpha": 0.8, "rho": 0.6, "eps": 0.01}
            group.update({key: value for key, value in edits.items() if key in group})
            if name == "SGD":
                group["momentum"] = 0.5
        model.train(optimizer, range(2))
        optimizer.param_groups[2]["params"].pop()
        optimizer.param_groups[1] = {**optimizer.param_groups[1], "lr": np.float64(0.03)}
        model.train(optimizer, range(2))
        assert optimizer.param_groups[0]["name"] == "first"
        return model.parameters

    assert_all_close(train(quickgrad), train(torch))


@each_optimizer
def test_edits_to_state_and_data_take_effect_at_the_next_step(name):
    def run(lib):
        parameters = a, b = leaves(lib, normal(5), normal(7))
        optimizer = build(lib, name, parameters, **VARIANTS[name][0])
        for seed in range(1, 5):
            set_gradients(lib, parameters, seed)
            optimizer.step()
            a.data = a.data * 2
            for key, value in optimizer.state[b].items():
                if key != "step":
                    optimizer.state[b][key] = value * 0.5
            # PyTorch's Adagrad makes its state once, in the constructor.
            if seed == 2 and name != "Adagrad":
                optimizer.state.clear()
        return parameters

    assert_all_close(run(quickgrad), run(torch))


@each_optimizer
def test_parameters_without_a_gradient_are_skipped_and_count_their_own_steps(name):
    def run(lib):
        parameters = leaves(lib, normal(5), normal(7), normal(2))
        optimizer = build(lib, name, parameters, **{"weight_decay": 0.1, **VARIANTS[name][0]})
        for step in range(6):
            optimizer.zero_grad()
            set_gradients(lib, parameters[: 1 + step % 2], step + 1)
            optimizer.step()
        assert_equal(parameters[2], normal(2))
        return parameters

    assert_all_close(run(quickgrad), run(torch))


@each_optimizer
def test_strided_parameters_and_gradients(name, isa):
    def run(lib):
        storage = lib.tensor(normal(6, 38))
        parameters = [storage[:3].t(), storage[3:, ::2], lib.tensor(normal(4, 19))]
        optimizer = build(lib, name, [p.requires_grad_() for p in parameters], **VARIANTS[name][0])
        for seed in (1, 2):
            set_gradients(lib, parameters, seed)
            parameters[2].grad = lib.tensor(normal(19, 4, seed=seed)).t()
            optimizer.step()
        return [storage, parameters[2]]

    assert_all_close(run(quickgrad), run(torch))


@each_optimizer
def test_parameters_and_gradients_ending_at_a_guard_page(name, isa):
    values, gradients = GuardedMemory(), GuardedMemory()
    for size in range(1, 34):
        ours, (theirs,) = values.place(normal(size)).requires_grad_(), leaves(torch, normal(size))
        ours.grad, theirs.grad = (
            make(normal(size, seed=1)) for make in (gradients.place, torch.tensor)
        )
        build(quickgrad, name, [ours], **VARIANTS[name][-1]).step()
        build(torch, name, [theirs], **VARIANTS[name][-1]).step()
        assert_close(ours, theirs)


def test_zero_grad_drops_or_zeroes():
    used, unused = leaves(quickgrad, normal(3), normal(3))
    optimizer = optim.SGD(iter([used, unused]))
    used.sum().backward()
    gradient = used.grad
    optimizer.zero_grad(set_to_none=False)
    assert used.grad is gradient and not gradient.any() and unused.grad is None
    optimizer.zero_grad()
    assert used.grad is None


@each_optimizer
def test_step_runs_a_closure_with_gradients_on(name):
    (w,) = leaves(quickgrad, np.float32(3))

    def closure():
        loss = w * w
        loss.backward()
        return loss

    with quickgrad.no_grad():
        assert build(quickgrad, name, [w]).step(closure).item() == 9
    assert w.item() < 3


def converted(value, lib):
    """A copy of a nested state with `lib`'s tensors."""
    if isinstance(value, dict):
        return {key: converted(item, lib) for key, item in value.items()}
    if isinstance(value, quickgrad.Tensor | torch.Tensor):
        return lib.tensor(as_array(value))
    return copy.deepcopy(value)


@each_configuration
@pytest.mark.parametrize(
    ("source", "target"), [(quickgrad, torch), (torch, quickgrad)], ids=["to", "from"]
)
def test_state_dicts_go_both_ways_with_pytorch(name, options, source, target):
    def groups(model):
        return [{"params": model.parameters[:1]}, {"params": model.parameters[1:]}]

    original, heir = Classifier(source), Classifier(target)
    optimizer = build(source, name, groups(original), **options)
    original.train(optimizer, range(3))
    heir.parameters = leaves(target, *map(as_array, original.parameters))
    # The options must come from the state dict too.
    successor = build(target, name, groups(heir), lr=123.0)
    successor.load_state_dict(converted(optimizer.state_dict(), target))
    original.train(optimizer, range(3, 6))
    heir.train(successor, range(3, 6))
    assert_all_close(heir.parameters, original.parameters)


@each_optimizer
def test_loaded_state_is_independent_and_takes_the_dtype_of_its_parameter(name):
    model = Classifier(quickgrad)
    optimizer = build(quickgrad, name, model.parameters, **VARIANTS[name][0])
    model.train(optimizer, range(2))
    saved = optimizer.state_dict()
    before = converted(saved, quickgrad)
    for dtype in FLOATS:
        heir = Classifier(quickgrad, dtype=dtype)
        successor = build(quickgrad, name, heir.parameters)
        successor.load_state_dict(saved)
        heir.train(successor, range(2))
        state = successor.state[heir.parameters[0]]
        assert {as_array(state[key]).dtype.name for key in state if key != "step"} == {dtype}
    for key, value in before["state"][0].items():
        assert_equal(saved["state"][0][key], value)


@each_optimizer
def test_a_deep_copy_trains_the_copied_parameters(name):
    model, twin = Classifier(quickgrad), Classifier(quickgrad)
    optimizer = build(quickgrad, name, model.parameters, **VARIANTS[name][0])
    model.train(optimizer, range(2))
    twin.parameters, twin_optimizer = copy.deepcopy((model.parameters, optimizer))
    assert twin.train(twin_optimizer, range(3)) == model.train(optimizer, range(3))
    assert twin.bits() == model.bits()


def test_resuming_in_a_new_process_is_bit_equal(tmp_path):
    checkpoints, expected = [], []
    for name, options in CONFIGURATIONS:
        model = Classifier(quickgrad, regularised=True)
        optimizer = build(quickgrad, name, model.parameters, **options)
        model.train(optimizer, range(5))
        checkpoint = name, model.parameters, optimizer.state_dict(), quickgrad.get_rng_state()
        checkpoints.append(pickle.dumps(checkpoint))
        model.train(optimizer, range(5, 10))
        expected.append(model.bits().hex())
    path = tmp_path / "checkpoints"
    path.write_bytes(pickle.dumps(checkpoints))
    resumed = run_python(
        f"""
        import pathlib, pickle, quickgrad
        from checks import Classifier

        for checkpoint in pickle.loads(pathlib.Path({str(path)!r}).read_bytes()):
            model = Classifier(quickgrad, regularised=True)
            name, model.parameters, state, stream = pickle.loads(checkpoint)
            optimizer = getattr(quickgrad.optim, name)(model.parameters)
            optimizer.load_state_dict(state)
            quickgrad.set_rng_state(stream)
            model.train(optimizer, range(5, 10))
            print(model.bits().hex())
        """,
        QUICKGRAD_ISA=quickgrad._C.instruction_set(),
    )
    assert resumed.split() == expected


@each_optimizer
@pytest.mark.parametrize(
    "listing",
    [lambda p: [p, p], lambda p: [{"params": [p]}, {"params": [p]}]],
    ids=["group", "groups"],
)
def test_a_parameter_listed_twice_is_updated_once_or_refused(name, listing):
    once, twice = leaves(quickgrad, normal(3), normal(3))
    set_gradients(quickgrad, [once, twice], 1)
    build(quickgrad, name, [once]).step()
    try:
        build(quickgrad, name, listing(twice)).step()
    except ValueError:
        assert_equal(twice, normal(3))
    else:
        assert_equal(twice, once)


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        *((name, "lr", -0.5) for name in VARIANTS),
        *((name, "weight_decay", -0.5) for name in VARIANTS),
        ("SGD", "momentum", -0.5),
        ("SGD", "nesterov", True),
        ("Adagrad", "lr_decay", -0.5),
        ("RMSprop", "alpha", -0.5),
        ("Adadelta", "rho", 1.5),
        ("Adam", "lr", float("nan")),
        ("Adam", "eps", -0.5),
        ("Adam", "betas", (1.0, 0.9)),
        ("AdamW", "betas", (0.9, -0.5)),
    ],
)
def test_bad_options_are_named(name, option, value):
    with pytest.raises(ValueError, match=f"(?i){option.rstrip('s')}"):
        build(quickgrad, name, leaves(quickgrad, normal(1)), **{option: value})


def test_bad_parameter_lists_are_refused():
    (w,) = leaves(quickgrad, normal(3))
    for parameters, error in [
        ([], ValueError),
        ([w * 2], ValueError),
        (w, TypeError),
        ([1.0], TypeError),
        ({w}, TypeError),
    ]:
        with pytest.raises(error):
            optim.SGD([{"params": parameters}] if isinstance(parameters, set) else parameters)


@pytest.mark.parametrize("shapes", [[(3,)], [(3,), (4,), (5,)], [(3,), (400,)]], ids=str)
def test_the_state_of_another_model_is_refused_before_any_update(shapes):
    parameters = leaves(quickgrad, normal(3), normal(4))
    optimizer = optim.Adam(parameters)
    set_gradients(quickgrad, parameters, 1)
    optimizer.step()
    strangers = leaves(quickgrad, *(normal(*shape) for shape in shapes))
    set_gradients(quickgrad, strangers, 1)
    successor = optim.Adam(strangers)
    with pytest.raises((ValueError, RuntimeError)):
        successor.load_state_dict(optimizer.state_dict())
        successor.step()
    assert_equal(strangers[0], normal(3))


@each_optimizer
@pytest.mark.parametrize("data", [np.ones(400, np.float32), np.ones(4)], ids=["shape", "dtype"])
def test_a_step_that_fails_updates_no_group(name, data):
    parameters = good, bad = leaves(quickgrad, normal(3), normal(4))
    optimizer = build(quickgrad, name, [{"params": [p]} for p in parameters], **VARIANTS[name][0])
    set_gradients(quickgrad, parameters, 1)
    optimizer.step()
    before = converted({"value": good, **optimizer.state[good]}, quickgrad)
    bad.data = quickgrad.tensor(data)
    with pytest.raises(RuntimeError):
        optimizer.step()
    assert_all_close([good, *optimizer.state[good].values()], before.values())


def test_adamw_stays_decoupled_after_loading_adams_state():
    weight = quickgrad.ones(1, requires_grad=True)
    optimizer = quickgrad.optim.AdamW([weight])
    optimizer.load_state_dict(quickgrad.optim.Adam([weight], 0.1, weight_decay=0.5).state_dict())
    weight.grad = quickgrad.zeros(1)
    optimizer.step()
    assert weight.item() == pytest.approx(0.95)


def test_a_parameter_appended_twice_is_updated_once():
    weight = quickgrad.ones(1, requires_grad=True)
    optimizer = quickgrad.optim.SGD([weight], 0.25)
    optimizer.param_groups[0]["params"].append(weight)
    weight.grad = quickgrad.ones(1)
    optimizer.step()
    assert weight.item() == 0.75


def test_a_refused_step_leaves_no_state():
    first, second = (quickgrad.ones(1, requires_grad=True) for _ in range(2))
    optimizer = quickgrad.optim.SGD([{"params": first}, {"params": second}], momentum=0.9)
    first.grad, second.grad = quickgrad.ones(1), quickgrad.ones(1)
    optimizer.param_groups[1]["lr"] = "fast"
    with pytest.raises(TypeError, match="lr must be a number"):
        optimizer.step()
    assert not optimizer.state and first.item() == 1

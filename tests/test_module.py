"""Module, Parameter and the containers."""

import copy
import gc
import importlib
import pickle
import weakref
from collections import OrderedDict

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import quickgrad as qg
from quickgrad import nn


def build_tangle(lib):
    """A model with a shared layer, tied weights, empty slots and both kinds of buffer."""
    model = lib.nn.Module()
    shared = lib.nn.Linear(3, 3)
    model.body = lib.nn.Sequential(shared, lib.nn.BatchNorm1d(3), lib.nn.ReLU(), shared)
    model.scale = lib.nn.Parameter(lib.ones(2))
    model.heads = lib.nn.ModuleDict({"b": lib.nn.Linear(3, 3, bias=False), "a": lib.nn.Tanh()})
    model.heads["b"].weight = shared.weight
    model.stack = lib.nn.ModuleList([lib.nn.ReLU(), lib.nn.ReLU(), lib.nn.Linear(1, 2)])
    model.register_buffer("steps", lib.zeros((), dtype=lib.int64))
    model.register_buffer("scratch", lib.zeros(2), persistent=False)
    model.register_buffer("no_buffer", None)
    model.register_parameter("no_parameter", None)
    model.add_module("no_module", None)
    return model


def build_net():
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Linear(4, 2))


def snapshot(model):
    return {key: value.tolist() for key, value in model.state_dict().items()}


def names(named):
    return [name for name, _ in named]


class Add(nn.Module):
    def forward(self, x, amount=1):
        return x + amount


class TestParameter:
    def test_is_a_leaf_that_shares_memory(self):
        data = qg.ones(2, requires_grad=True) * 2
        parameter = nn.Parameter(data)
        assert isinstance(parameter, qg.Tensor)
        assert parameter.is_leaf and parameter.requires_grad
        assert parameter.data_ptr() == data.data_ptr()

    def test_results_are_plain_tensors(self):
        parameter = nn.Parameter(qg.ones(2))
        assert {type(parameter * 2), type(parameter.data), type(parameter.detach())} == {qg.Tensor}

    def test_defaults_to_empty(self):
        assert nn.Parameter().shape == (0,)

    def test_integers_must_be_frozen(self):
        assert not nn.Parameter(qg.arange(2), requires_grad=False).requires_grad
        with pytest.raises(RuntimeError):
            nn.Parameter(qg.arange(2))

    def test_refuses_other_data(self):
        with pytest.raises(TypeError, match="must be a Tensor, not list"):
            nn.Parameter([1.0])

    def test_repr(self):
        assert repr(nn.Parameter(qg.ones(2))) == repr(torch.nn.Parameter(torch.ones(2)))

    @pytest.mark.parametrize("requires_grad", [True, False])
    @pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))])
    def test_duplicates(self, duplicate, requires_grad):
        parameter = nn.Parameter(qg.tensor([1.0, 2.0]), requires_grad)
        parameter.note = "kept"
        parameter.grad = qg.ones(2)
        twin = duplicate(parameter)
        assert type(twin) is nn.Parameter and twin.grad is None
        assert (twin.tolist(), twin.requires_grad, twin.note) == ([1, 2], requires_grad, "kept")
        assert twin.data_ptr() != parameter.data_ptr()


class TestTree:
    @pytest.mark.parametrize(
        ("method", "options"),
        [
            ("named_parameters", {}),
            ("named_parameters", {"recurse": False, "prefix": "net"}),
            ("named_parameters", {"remove_duplicate": False, "prefix": "net"}),
            ("named_buffers", {}),
            ("named_buffers", {"recurse": False}),
            ("named_modules", {}),
            ("named_modules", {"remove_duplicate": False, "prefix": "net"}),
            ("named_children", {}),
        ],
    )
    def test_names_match_torch(self, method, options):
        ours, theirs = (getattr(build_tangle(lib), method)(**options) for lib in (qg, torch))
        assert names(ours) == names(theirs)

    @pytest.mark.parametrize("kind", ["parameters", "buffers", "modules", "children"])
    def test_unnamed_walks_follow_named_ones(self, kind):
        model = build_tangle(qg)
        expected = [id(member) for _, member in getattr(model, f"named_{kind}")()]
        assert [id(member) for member in getattr(model, kind)()] == expected

    def test_walks_survive_a_cycle(self):
        model = nn.Sequential(nn.Linear(1, 1))
        model[0].parent = model
        assert len(list(model.parameters())) == len(list(model.modules())) == 2

    def test_repr_matches_torch(self):
        assert repr(build_tangle(qg)) == repr(build_tangle(torch))

    def test_repr_of_several_lines_of_settings(self):
        class Wordy(nn.Module):
            def extra_repr(self):
                return "a=1\nb=2"

        assert repr(nn.Sequential(Wordy())) == (
            "Sequential(\n  (0): Wordy(\n    a=1\n    b=2\n  )\n)"
        )

    def test_look_up_by_path(self):
        model = build_tangle(qg)
        assert model.get_submodule("") is model
        assert model.get_submodule("body.3") is model.body[0]
        assert model.get_parameter("heads.b.weight") is model.body[0].weight
        assert model.get_buffer("body.1.running_var") is model.body[1].running_var
        with pytest.raises(AttributeError, match="no parameter 'steps'"):
            model.get_parameter("steps")

    def test_apply_visits_children_first(self):
        model, visited = nn.Sequential(nn.Sequential(nn.ReLU()), nn.Tanh()), []
        assert model.apply(visited.append) is model
        assert visited == [model[0][0], model[0], model[1], model]

    def test_modes(self):
        model = build_tangle(qg)
        assert model.eval() is model
        assert not any(module.training for module in model.modules())
        assert all(module.training for module in model.train().modules())
        with pytest.raises(ValueError, match="True or False"):
            model.train("eval")

    def test_freezing(self):
        model = build_net()
        assert not model.requires_grad_(False)(qg.randn(2, 3)).requires_grad
        assert all(p.requires_grad for p in model.requires_grad_().parameters())

    def test_zero_grad(self):
        model = build_net()
        model(qg.randn(5, 3)).sum().backward()
        model.zero_grad(set_to_none=False)
        assert not any(p.grad.numpy().any() for p in model.parameters())
        model.zero_grad()
        assert all(p.grad is None for p in model.parameters())

    def test_is_freed_without_the_cycle_collector(self):
        gc.disable()
        try:
            model = build_net()
            model.register_forward_hook(lambda *_: None)
            model(qg.randn(2, 3))
            reference = weakref.ref(model)
            del model
            assert reference() is None
        finally:
            gc.enable()

    def test_classes_have_torch_import_paths(self):
        for name in [*nn.modules.__all__, "Parameter"]:
            path = getattr(torch.nn, name).__module__.replace("torch", "quickgrad")
            assert getattr(importlib.import_module(path), name) is getattr(nn, name)


class TestAttributes:
    def test_members_are_plain_attributes(self):
        assert {"body", "scale", "steps"} <= vars(build_tangle(qg)).keys()
        assert not hasattr(nn.Module, "__getattr__")

    def test_replacing_keeps_the_position(self):
        layer = nn.Linear(2, 1)
        layer.weight = weight = nn.Parameter(qg.zeros(1, 2))
        assert next(layer.parameters()) is weight
        assert layer(qg.ones(1, 2)).item() == layer.bias.item()

    def test_a_name_can_change_kind(self):
        model = nn.Module()
        model.x = 1
        model.x = nn.ReLU()
        model.x = nn.Parameter(qg.ones(1))
        assert (names(model.named_parameters()), names(model.named_children())) == (["x"], [])

    def test_assigning_to_a_buffer_keeps_its_persistence(self):
        model = build_tangle(qg)
        model.steps, model.scratch = qg.tensor(7), qg.ones(1)
        assert model.state_dict()["steps"].item() == 7
        assert "scratch" not in model.state_dict()
        assert model.get_buffer("scratch") is model.scratch

    @pytest.mark.parametrize("name", ["scale", "steps", "body"])
    def test_clearing_and_deleting(self, name):
        cleared, deleted = build_tangle(qg), build_tangle(qg)
        setattr(cleared, name, None)
        delattr(deleted, name)
        assert getattr(cleared, name) is None
        assert not hasattr(deleted, name)
        for model in (cleared, deleted):
            assert not any(key.startswith(name) for key in model.state_dict())
        with pytest.raises(AttributeError):
            delattr(deleted, name)

    @pytest.mark.parametrize(
        ("name", "value", "message"),
        [
            ("scale", qg.ones(2), "'scale' must be a Parameter"),
            ("scale", nn.ReLU(), "'scale' must be a Parameter"),
            ("body", 3, "'body' must be a Module"),
            ("steps", 3, "'steps' must be a Tensor"),
        ],
    )
    def test_wrong_kind_is_refused(self, name, value, message):
        model = build_tangle(qg)
        before = getattr(model, name)
        with pytest.raises(TypeError, match=message):
            setattr(model, name, value)
        assert getattr(model, name) is before

    @pytest.mark.parametrize("method", ["register_parameter", "register_buffer", "add_module"])
    @pytest.mark.parametrize(
        ("name", "error"),
        [("", KeyError), ("a.b", KeyError), ("training", KeyError), (1, TypeError)],
    )
    def test_bad_names(self, method, name, error):
        with pytest.raises(error):
            getattr(nn.Module(), method)(name, None)

    def test_a_member_cannot_hide_a_method(self):
        with pytest.raises(KeyError, match="'train' is a method"):
            nn.Module().train = nn.ReLU()

    def test_forgotten_init(self):
        class Forgetful(nn.Module):
            def __init__(self):
                self.width = 2
                self.layer = nn.Linear(2, 2)

        with pytest.raises(AttributeError, match=r"super\(\).__init__\(\) before adding 'layer'"):
            Forgetful()


class TestCalling:
    def test_passes_arguments(self):
        assert (Add()(1), Add()(1, 2), Add()(x=1, amount=3)) == (2, 3, 4)
        assert nn.Module.__call__(Add(), 1, amount=2) == 3

    def test_missing_forward(self):
        with pytest.raises(NotImplementedError, match="ModuleList does not define a forward"):
            nn.ModuleList()(1)

    def test_replaced_forward_is_used(self):
        model = nn.Sequential(Add())
        assert model(1) == 2
        model[0].forward = lambda x: -x
        assert model(1) == model[0](1) == -1

    def test_overridden_call_is_used(self):
        class Doubling(Add):
            def __call__(self, x):
                return 2 * super().__call__(x)

        assert Doubling()(1) == nn.Sequential(Doubling())(1) == 4

    def test_hooks_replace_input_and_output_inside_sequential(self):
        model = nn.Sequential(Add())
        before = model[0].register_forward_pre_hook(lambda module, args: args[0] * 10)
        after = model[0].register_forward_hook(lambda module, args, output: (args, output))
        assert model(2) == ((20,), 21)
        assert model[0].forward(2) == 3
        before.remove()
        assert model(2) == ((2,), 3)
        after.remove()
        after.remove()
        assert model(2) == 3

    def test_hook_order(self):
        layer, calls = Add(), []
        layer.register_forward_hook(lambda *_: calls.append("last"))
        layer.register_forward_hook(lambda *_: calls.append("middle"), prepend=True)
        layer.register_forward_pre_hook(lambda *_: calls.append("first"))
        assert layer(1) == 2
        assert calls == ["first", "middle", "last"]

    def test_hooks_with_kwargs(self):
        layer = Add()
        layer.register_forward_pre_hook(lambda m, args, kw: (args, {"amount": 5}), with_kwargs=True)
        layer.register_forward_hook(lambda m, args, kw, output: (kw, output), with_kwargs=True)
        assert layer(1) == ({"amount": 5}, 6)
        layer.register_forward_pre_hook(lambda m, args, kw: 1, with_kwargs=True)
        with pytest.raises(RuntimeError, match=r"\(args, kwargs\)"):
            layer(1)

    def test_always_call(self):
        layer, calls = Add(), []
        layer.register_forward_hook(lambda *_: calls.append("plain"))
        layer.register_forward_hook(lambda m, args, output: calls.append(output), always_call=True)
        with pytest.raises(TypeError):
            layer("text")
        assert calls == [None]

    def test_hook_may_remove_itself(self):
        layer = Add()
        handle = layer.register_forward_hook(lambda *_: handle.remove() or 0)
        assert (layer(1), layer(1)) == (0, 2)

    def test_handle_as_context(self):
        layer = Add()
        with layer.register_forward_hook(lambda *_: 0):
            assert layer(1) == 0
        assert layer(1) == 2

    def test_hook_must_be_callable(self):
        with pytest.raises(TypeError, match="callable"):
            Add().register_forward_hook(None)


class TestStateDict:
    def test_matches_torch(self):
        ours, theirs = (
            [
                (key, tuple(value.shape), value.numpy().dtype)
                for key, value in build_tangle(lib).state_dict(prefix="net.").items()
            ]
            for lib in (qg, torch)
        )
        assert ours == theirs

    def test_shares_memory_but_not_the_graph(self):
        layer = nn.Linear(2, 2)
        state = layer.state_dict()
        assert isinstance(state, OrderedDict)
        assert not state["bias"].requires_grad
        state["bias"].fill_(3)
        assert layer.bias.tolist() == [3, 3]
        assert layer.state_dict(keep_vars=True)["bias"] is layer.bias

    def test_load_copies_into_the_same_parameters(self):
        source, target = build_net().double(), build_net()
        source(qg.randn(5, 3).double())
        weight = target[0].weight
        result = target.load_state_dict(source.state_dict())
        assert result == ([], [])
        assert repr(result) == "<All keys matched successfully>"
        assert target[0].weight is weight
        assert weight.dtype == qg.float32 and weight.is_leaf
        assert snapshot(target) == snapshot(source.float())

    def test_loose_load_reports_as_torch_does(self):
        results = []
        for lib in (qg, torch):
            model = build_tangle(lib)
            state = {"scale": lib.zeros(2), "scratch": lib.ones(2), "body.9.bias": lib.ones(1)}
            result = model.load_state_dict(state, strict=False)
            assert model.scale.tolist() == [0, 0]
            results.append((result.missing_keys, result.unexpected_keys))
        assert results[0] == results[1]

    def test_batch_counter_may_be_absent(self):
        state = build_net().state_dict()
        del state["1.num_batches_tracked"]
        assert build_net().load_state_dict(state) == ([], [])

    @pytest.mark.parametrize("assign", [False, True])
    @pytest.mark.parametrize(
        ("damage", "message"),
        [
            (lambda state: state.pop("3.bias"), "Missing keys: '3.bias'"),
            (lambda state: state.update(extra=qg.ones(1)), "Unexpected keys: 'extra'"),
            (lambda state: state.update({"3.bias": qg.ones(1)}), r"3.bias: .*\(1,\).*\(2,\)"),
            (lambda state: state.update({"3.bias": np.ones(2)}), "'3.bias' must be .*ndarray"),
        ],
    )
    def test_failed_load_changes_nothing(self, damage, message, assign):
        model, state = build_net(), build_net().state_dict()
        before = snapshot(model)
        damage(state)
        with pytest.raises(RuntimeError, match=message):
            model.load_state_dict(state, assign=assign)
        assert snapshot(model) == before

    def test_failed_copy_is_undone(self):
        frozen = np.zeros(2, np.float32)
        frozen.flags.writeable = False
        model = build_net()
        model[3].bias = nn.Parameter(qg.from_numpy(frozen))
        before = snapshot(model)
        with pytest.raises(RuntimeError):
            model.load_state_dict(build_net().state_dict())
        assert snapshot(model) == before

    def test_needs_a_mapping(self):
        with pytest.raises(TypeError, match="mapping, not str"):
            build_net().load_state_dict("model.pth")

    def test_assign_adopts_the_tensors(self):
        model, state = build_net(), build_net().double().state_dict()
        model[0].bias.requires_grad_(False)
        model.load_state_dict(state, assign=True)
        assert all(v.data_ptr() == state[k].data_ptr() for k, v in model.state_dict().items())
        assert model[0].weight.requires_grad and not model[0].bias.requires_grad
        assert model(qg.randn(2, 3).double()).dtype == qg.float64


class TestConversion:
    @pytest.mark.parametrize(
        "convert",
        [
            lambda model: model.double(),
            lambda model: model.to(qg.float64),
            lambda model: model.to("cpu", qg.float64),
            lambda model: model.to(device="cpu", dtype=qg.float64),
            lambda model: model.to(qg.ones(1).double()),
        ],
    )
    def test_converts_floats_in_place(self, convert):
        model = build_net()
        model(qg.randn(5, 3)).sum().backward()
        weight, before = model[0].weight, snapshot(model)
        assert convert(model) is model
        assert model[0].weight is weight and weight.is_leaf and weight.requires_grad
        assert weight.dtype == weight.grad.dtype == model[1].running_mean.dtype == qg.float64
        assert model[1].num_batches_tracked.dtype == qg.int64
        assert snapshot(model) == before
        model(qg.randn(5, 3).double()).sum().backward()
        assert model.float()[0].weight.grad.dtype == qg.float32

    def test_moving_keeps_dtype_and_memory(self):
        model = build_net().double()
        before = [value.data_ptr() for value in model.state_dict().values()]
        model.cpu().to(qg.device("cpu"))
        assert [value.data_ptr() for value in model.state_dict().values()] == before

    def test_refuses_integers(self):
        with pytest.raises(TypeError, match="floating-point dtype"):
            build_net().to(qg.int64)


class TestDuplication:
    @pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
    def test_deep_duplicates_are_independent_and_keep_ties(self, duplicate):
        model = build_tangle(qg).eval()
        before = snapshot(model)
        twin = duplicate(model)
        assert snapshot(twin) == before and not twin.training
        assert twin.body[0] is twin.body[3]
        assert twin.heads.b.weight is twin.body[0].weight is twin.get_parameter("body.0.weight")
        twin.body(qg.randn(4, 3)).sum().backward()
        assert twin.body[0].weight.grad is not None and model.body[0].weight.grad is None
        for value in twin.state_dict().values():
            value.fill_(9)
        assert snapshot(model) == before

    def test_deep_copy_has_its_own_hooks(self):
        layer = Add()
        layer.handle = layer.register_forward_hook(lambda *_: 0)
        twin = copy.deepcopy(layer)
        assert twin(1) == 0
        twin.handle.remove()
        assert (layer(1), twin(1)) == (0, 2)

    def test_shallow_copy_shares_tensors_but_not_registries(self):
        layer = nn.Linear(1, 1)
        twin = copy.copy(layer)
        twin.bias = None
        assert twin.weight is layer.weight
        assert (list(layer.state_dict()), list(twin.state_dict())) == (
            ["weight", "bias"],
            ["weight"],
        )


class TestContainers:
    def test_three_ways_to_build_a_sequential(self):
        added = nn.Sequential()
        added.add_module("first", Add())
        added.add_module("second", Add())
        named = nn.Sequential(OrderedDict(first=Add(), second=Add()))
        assert added(0) == named(0) == nn.Sequential(Add(), Add())(0) == 2
        assert named.second is named[1] is named[-1]
        assert nn.Sequential()(5) == 5

    def test_a_repeated_layer_runs_each_time(self):
        assert nn.Sequential(*[Add()] * 3)(0) == 3

    def test_slices(self):
        layers = [Add(), Add(), Add()]
        tail = nn.Sequential(*layers)[1:]
        assert names(tail.named_children()) == ["1", "2"]
        assert tail.append(Add())(0) == 3
        assert names(nn.ModuleList(layers)[1:].named_children()) == ["0", "1"]

    def test_concatenation(self):
        a, b = Add(), Add()
        assert list(nn.Sequential(a) + nn.Sequential(b)) == [a, b]
        modules = nn.ModuleList([a]) + nn.ModuleList([b])
        modules += modules
        assert list(modules) == [a, b, a, b]

    @pytest.mark.parametrize("container", [nn.Sequential, nn.ModuleList])
    @given(st.lists(st.tuples(st.sampled_from(["append", "insert", "set", "pop"]), st.integers())))
    def test_edits_follow_a_list(self, container, edits):
        modules, expected = container(), []
        for edit, number in edits:
            layer = Add()
            for sequence in (modules, expected):
                if edit == "append" or not len(sequence):
                    sequence.append(layer)
                    continue
                index = number % (2 * len(sequence)) - len(sequence)
                if edit == "insert":
                    sequence.insert(index, layer)
                elif edit == "set":
                    sequence[index] = layer
                else:
                    sequence.pop(index)
        numbered = [(str(index), layer) for index, layer in enumerate(expected)]
        assert list(modules.named_children()) == numbered
        assert {k: v for k, v in vars(modules).items() if k.isdigit()} == dict(numbered)

    @pytest.mark.parametrize("container", [nn.Sequential, nn.ModuleList])
    @pytest.mark.parametrize(
        ("edit", "error", "message"),
        [
            (lambda modules: modules[1], IndexError, "index 1 is out of range for 1"),
            (lambda modules: modules.pop(-2), IndexError, "index -2"),
            (lambda modules: modules.insert(3, Add()), IndexError, "index 3"),
            (lambda modules: modules.insert(0, "relu"), TypeError, "must be a Module"),
            (lambda modules: modules.extend([Add(), nn.ReLU]), TypeError, "the class ReLU"),
        ],
    )
    def test_failed_edits_change_nothing(self, container, edit, error, message):
        layer = Add()
        modules = container().append(layer)
        with pytest.raises(error, match=message):
            edit(modules)
        assert list(modules) == [layer]

    def test_module_dict(self):
        a, b, c = Add(), Add(), Add()
        modules = nn.ModuleDict([("z", a)])
        modules.update(nn.ModuleDict({"y": b}))
        modules["x"] = c
        assert list(modules.items()) == [("z", a), ("y", b), ("x", c)]
        assert modules.pop("y") is b
        del modules["z"]
        assert (list(modules), list(modules.values()), len(modules)) == (["x"], [c], 1)
        assert "x" in modules and not hasattr(modules, "y")
        with pytest.raises(KeyError):
            del modules["training"]
        with pytest.raises(KeyError, match="'keys'"):
            modules["keys"] = a
        modules.clear()
        assert not list(modules.children())


def test_writing_into_a_registry_changes_the_model():
    model = nn.Sequential(nn.Linear(2, 3))
    for owner in (model, copy.copy(model), copy.deepcopy(model)):
        owner._modules["0"] = replacement = nn.Linear(2, 5)
        assert getattr(owner, "0") is replacement
        replacement._parameters.update(bias=None)
        assert not owner(qg.zeros(2)).any()
        owner._modules.clear()
        assert not hasattr(owner, "0")


@pytest.mark.parametrize("activation", [nn.ReLU, nn.Sigmoid, nn.Tanh])
@pytest.mark.parametrize("shape", [(3, 5), (130, 300), (4, 3000), (2, 3, 70)])
def test_sequential_fuses_without_changing_any_bit(activation, shape, isa):
    layers = [nn.Linear(shape[-1], 70), activation(), nn.Linear(70, 9), nn.Linear(9, 2)]
    model, x = nn.Sequential(*layers), qg.randn(shape, requires_grad=True)
    one_by_one = x
    for layer in layers:
        one_by_one = layer(one_by_one)
    results = [
        [y, *qg.autograd.grad(y.square().sum(), [x, *model.parameters()])]
        for y in (model(x), one_by_one)
    ]
    assert all(map(qg.equal, *results))


@pytest.mark.parametrize("position", [0, 1])
def test_fusing_never_bypasses_a_hook_or_a_patch(position):
    model, seen = nn.Sequential(nn.Linear(2, 2), nn.ReLU()), []
    with model[position].register_forward_hook(lambda *_: seen.append("hook")):
        model(qg.ones(2))
    model[position].forward = lambda x: seen.append("patch") or x
    model(qg.ones(2))
    assert seen == ["hook", "patch"]

"""Learning-rate schedules, compared with PyTorch's."""

import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import quickgrad as qg
from quickgrad.optim import lr_scheduler

# PyTorch warns when the optimizer never steps, and about step(epoch).
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Decay:
    def __init__(self, rate):
        self.rate = rate

    def __call__(self, epoch):
        return self.rate**epoch


SCHEDULES = [
    ("StepLR", {"step_size": 3}),
    ("StepLR", {"step_size": 1, "gamma": 0.5}),
    ("MultiStepLR", {"milestones": [7, 0, 2, 2], "gamma": 0.5}),
    ("ExponentialLR", {"gamma": 0.9}),
    ("CosineAnnealingLR", {"T_max": 1}),
    ("CosineAnnealingLR", {"T_max": 4, "eta_min": 0.001}),
    ("CosineAnnealingLR", {"T_max": 50}),
    ("LambdaLR", {"lr_lambda": lambda epoch: 1 / (1 + epoch)}),
    ("LambdaLR", {"lr_lambda": [Decay(0.8), lambda epoch: epoch]}),
    ("OneCycleLR", {"max_lr": 0.5, "total_steps": 20}),
    ("OneCycleLR", {"max_lr": [1, 2], "epochs": 3, "steps_per_epoch": 7, "three_phase": True}),
    ("OneCycleLR", {"max_lr": 1, "total_steps": 20, "pct_start": 0.0, "cycle_momentum": False}),
    (
        "OneCycleLR",
        {"max_lr": 1, "total_steps": 23, "anneal_strategy": "linear", "max_momentum": [0.9, 0.99]},
    ),
    ("ReduceLROnPlateau", {"patience": 1, "factor": 0.5, "cooldown": 2, "min_lr": [0.02, 0]}),
]
each_schedule = pytest.mark.parametrize("schedule", SCHEDULES, ids=lambda schedule: schedule[0])
each_timed_schedule = pytest.mark.parametrize("schedule", SCHEDULES[:-1], ids=lambda s: s[0])


def make_optimizer(library=qg, name="SGD"):
    first, second = (library.zeros(1, requires_grad=True) for _ in range(2))
    return getattr(library.optim, name)([{"params": [first]}, {"params": [second], "lr": 0.3}], 0.1)


def make_scheduler(library, schedule, optimizer=None, **extra):
    name, options = copy.deepcopy(schedule)
    scheduler_class = getattr(library.optim.lr_scheduler, name)
    return scheduler_class(optimizer or make_optimizer(library), **options, **extra)


def step(scheduler):
    scheduler.step(*[1.0] if "Plateau" in type(scheduler).__name__ else [])


def settings_of(scheduler):
    groups = scheduler.optimizer.param_groups
    values = [[g["lr"], g.get("momentum", 0), *g.get("betas", ())] for g in groups]
    return [*scheduler.get_last_lr(), *values[0], *values[1], scheduler.last_epoch]


def run(scheduler, steps):
    history = settings_of(scheduler)
    for _ in range(steps):
        step(scheduler)
        history += settings_of(scheduler)
    return history


def close_to(expected):
    return pytest.approx(expected, rel=1e-12, abs=1e-15)


@each_schedule
@pytest.mark.parametrize("optimizer", ["SGD", "Adam"])
def test_rates_and_momenta(schedule, optimizer):
    ours, theirs = (
        run(make_scheduler(library, schedule, make_optimizer(library, optimizer)), 20)
        for library in (qg, torch)
    )
    assert ours == close_to(theirs)


@settings(max_examples=100, deadline=None)
@given(
    st.lists(st.sampled_from(SCHEDULES), min_size=1, max_size=3),
    st.dictionaries(st.integers(0, 19), st.floats(0.001, 1), max_size=3),
)
def test_chained_and_hand_edited_rates(schedules, edits):
    def history(library):
        optimizer = make_optimizer(library)
        chain = [make_scheduler(library, schedule, optimizer) for schedule in schedules]
        for epoch in range(20):
            if epoch in edits:
                optimizer.param_groups[0]["lr"] = edits[epoch]
            for scheduler in chain:
                yield from run(scheduler, 1)

    assert list(history(qg)) == close_to(list(history(torch)))


@each_schedule
@pytest.mark.parametrize(("writer", "reader"), [(qg, qg), (qg, torch), (torch, qg)])
def test_state_dicts_go_both_ways(schedule, writer, reader, tmp_path):
    original, resumed = make_scheduler(writer, schedule), make_scheduler(reader, schedule)
    assert original.state_dict() == resumed.state_dict() | {"_last_lr": original.get_last_lr()}
    run(original, 6)
    writer.save([original.optimizer.state_dict(), original.state_dict()], tmp_path / "state.pt")
    optimizer_state, scheduler_state = reader.load(tmp_path / "state.pt")
    resumed.optimizer.load_state_dict(optimizer_state)
    resumed.load_state_dict(scheduler_state)
    assert run(resumed, 10) == close_to(run(original, 10))


@each_schedule
def test_loading_a_state_alone_acts_as_in_pytorch(schedule):
    def history(library):
        original, resumed = (make_scheduler(library, schedule) for _ in range(2))
        run(original, 6)
        resumed.load_state_dict(original.state_dict())
        return run(resumed, 5)

    assert history(qg) == close_to(history(torch))


@each_timed_schedule
@pytest.mark.parametrize("last_epoch", [0, 2, 4, 6])
def test_resuming_by_last_epoch(schedule, last_epoch):
    def history(library):
        original = make_scheduler(library, schedule)
        run(original, last_epoch)
        return run(make_scheduler(library, schedule, original.optimizer, last_epoch=last_epoch), 8)

    assert history(qg) == close_to(history(torch))


@each_timed_schedule
def test_jumping_to_an_epoch(schedule):
    def history(library):
        scheduler = make_scheduler(library, schedule)
        for epoch in (7, 2, 0, 12):
            scheduler.step(epoch)
            yield from run(scheduler, 2)

    assert list(history(qg)) == close_to(list(history(torch)))


@settings(max_examples=100, deadline=None)
@given(
    st.fixed_dictionaries(
        {
            "mode": st.sampled_from(["min", "max"]),
            "threshold_mode": st.sampled_from(["rel", "abs"]),
            "threshold": st.sampled_from([0, 0.25]),
            "patience": st.integers(0, 2),
            "cooldown": st.integers(0, 2),
            "min_lr": st.sampled_from([0, 0.2]),
            "eps": st.sampled_from([1e-8, 0.05]),
        }
    ),
    st.lists(st.sampled_from([-2, -1.75, 0, 0.75, 1, 1.25, 4, float("nan")]), max_size=15),
)
def test_plateau_on_any_metrics(options, metrics):
    def history(library):
        scheduler = make_scheduler(library, ("ReduceLROnPlateau", options))
        for metric in metrics:
            scheduler.step(library.tensor(metric))
            yield [*settings_of(scheduler), scheduler.best, scheduler.num_bad_epochs]

    assert list(history(qg)) == list(history(torch))


def test_plateau_covers_groups_added_later():
    scheduler = lr_scheduler.ReduceLROnPlateau(make_optimizer(), patience=0, min_lr=0.02)
    scheduler.optimizer.add_param_group({"params": [qg.ones(1, requires_grad=True)], "lr": 1.0})
    run(scheduler, 2)
    assert scheduler.get_last_lr() == close_to([0.02, 0.03, 0.1])


def test_groups_added_later_follow_a_schedule_that_needs_no_base_rate():
    optimizer = make_optimizer()
    relative = lr_scheduler.ExponentialLR(optimizer, 0.5)
    absolute = lr_scheduler.LambdaLR(optimizer, lambda epoch: 1)
    optimizer.add_param_group({"params": [qg.ones(1, requires_grad=True)], "lr": 1.0})
    relative.step()
    assert relative.get_last_lr() == [0.05, 0.15, 0.5]
    with pytest.raises(ValueError, match="add groups before"):
        absolute.step()


def test_a_callable_objects_state_is_restored():
    state = lr_scheduler.LambdaLR(make_optimizer(), Decay(0.5)).state_dict()
    resumed = lr_scheduler.LambdaLR(make_optimizer(), Decay(1))
    resumed.load_state_dict(state)
    resumed.step()
    assert resumed.get_last_lr() == [0.05, 0.15]


def test_a_custom_schedule_drives_the_optimizer():
    class Warmup(lr_scheduler.LRScheduler):
        def get_lr(self):
            return [base * (self.last_epoch + 1) for base in self.base_lrs]

    weight = qg.zeros(1, requires_grad=True)
    optimizer = qg.optim.SGD([weight], lr=0.5)
    scheduler = Warmup(optimizer)
    weight.grad = qg.ones(1)
    for _ in range(3):
        optimizer.step()
        scheduler.step()
    assert weight.item() == -(0.5 + 1 + 1.5)


def test_one_cycle_with_a_rise_of_one_step_starts_at_the_peak():
    scheduler = lr_scheduler.OneCycleLR(make_optimizer(), 1.0, total_steps=10, pct_start=0.1)
    assert scheduler.get_last_lr() == [1, 1]


def test_one_cycle_ends():
    scheduler = lr_scheduler.OneCycleLR(make_optimizer(), 1.0, total_steps=10)
    run(scheduler, 10)
    with pytest.raises(ValueError, match="stepped 11 times, but the cycle has 10"):
        scheduler.step()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("StepLR", {"step_size": 0}, "step_size"),
        ("CosineAnnealingLR", {"T_max": 0}, "T_max"),
        ("LambdaLR", {"lr_lambda": [abs]}, "1 values for 2 parameter groups"),
        ("OneCycleLR", {"max_lr": 1, "epochs": 2}, "steps_per_epoch=None"),
        ("OneCycleLR", {"max_lr": 1, "total_steps": 0}, "total_steps=0"),
        ("OneCycleLR", {"max_lr": [1], "total_steps": 9}, "max_lr"),
        ("OneCycleLR", {"max_lr": 1, "total_steps": 9, "pct_start": 30}, "pct_start"),
        ("OneCycleLR", {"max_lr": 1, "total_steps": 9, "anneal_strategy": "x"}, "'x'"),
        ("OneCycleLR", {"max_lr": 1, "total_steps": 9}, "cycle_momentum=False"),
        ("ReduceLROnPlateau", {"factor": 1}, "factor"),
        ("ReduceLROnPlateau", {"mode": "low"}, "'low'"),
        ("ReduceLROnPlateau", {"threshold_mode": "x"}, "threshold_mode"),
    ],
)
def test_bad_arguments_leave_the_optimizer_alone(name, options, message):
    optimizer = make_optimizer(name="Adagrad")
    before = optimizer.state_dict()["param_groups"]
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        getattr(lr_scheduler, name)(optimizer, **options)
    assert optimizer.state_dict()["param_groups"] == before


def test_wrong_optimizer():
    with pytest.raises(TypeError, match="expected an Optimizer, got list"):
        lr_scheduler.StepLR([], 1)
    with pytest.raises(KeyError, match="initial_lr"):
        lr_scheduler.StepLR(make_optimizer(), 1, last_epoch=3)

"""Datasets, samplers, collation and the loader."""

from collections import OrderedDict, namedtuple
from itertools import count, islice
from types import MappingProxyType

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import quickgrad as qg
from quickgrad.utils import data
from quickgrad.utils.data import DataLoader, Subset, TensorDataset

Point = namedtuple("Point", "x y")


def numbered(size, library=qg):
    labels = library.arange(size)
    features = library.arange(3.0 * size).view(3, size).t()
    return library.utils.data.TensorDataset(features, labels, labels % 2 == 0)


def seeded(seed=0):
    return qg.Generator().manual_seed(seed)


def describe(value):
    """Types, dtypes and values, in a form that compares across libraries."""
    if isinstance(value, (qg.Tensor, torch.Tensor)):
        return str(value.dtype).partition(".")[2], tuple(value.shape), value.tolist()
    if isinstance(value, (list, tuple)):
        return type(value), [describe(item) for item in value]
    if hasattr(value, "items"):
        return type(value), [(key, describe(item)) for key, item in value.items()]
    return value


def labels_of(loader):
    return [batch[1].tolist() for batch in loader]


def one_by_one(samples):
    """Collates like the default, but any collate_fn of one's own turns gathering off."""
    return data.default_collate(samples)


@pytest.mark.parametrize("size", [0, 1, 6, 7])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_size": 3},
        {"batch_size": 3, "drop_last": True},
        {"batch_size": 100},
        {"batch_size": None},
        {"batch_size": 2, "collate_fn": len},
    ],
)
def test_batches_match_pytorch(size, options):
    ours = DataLoader(numbered(size), **options)
    theirs = torch.utils.data.DataLoader(numbered(size, torch), **options)
    assert describe(list(ours)) == describe(list(theirs))
    assert len(ours) == len(theirs)


ORDERS = {
    "sequential": lambda n: {},
    "shuffled": lambda n: {"shuffle": True},
    "replacement": lambda n: {"sampler": data.RandomSampler(range(n), True, 9)},
    "several passes": lambda n: {"sampler": data.RandomSampler(range(n), False, 2 * n + 1)},
    "subset": lambda n: {"sampler": data.SubsetRandomSampler(range(-n, n, 2))},
    "weighted": lambda n: {"sampler": data.WeightedRandomSampler(np.arange(n) + 1, 7)},
    "list": lambda n: {"sampler": [-1, 0, -n]},
    "array": lambda n: {"sampler": np.arange(n)[::-1]},
    "tensor": lambda n: {"sampler": qg.arange(n)},
}
CONTAINERS = [
    list,
    tuple,
    np.array,
    qg.tensor,
    lambda v: np.array(v[::-1], np.int32)[::-1],
    lambda v: list(np.array(v)),
]


@settings(max_examples=150, deadline=None)
@given(st.data(), st.sampled_from(list(ORDERS)), st.integers(1, 8), st.booleans())
def test_gathering_equals_fetching_each_sample(source, order, batch_size, drop_last):
    dataset = numbered(source.draw(st.integers(1, 12)))
    for _ in range(source.draw(st.integers(0, 3))):
        indices = st.lists(st.integers(-len(dataset), len(dataset) - 1), min_size=1, max_size=12)
        dataset = Subset(dataset, source.draw(st.sampled_from(CONTAINERS))(source.draw(indices)))
    results = []
    for collate_fn in (None, one_by_one):
        qg.manual_seed(1)
        options = ORDERS[order](len(dataset))
        loader = DataLoader(
            dataset, batch_size, drop_last=drop_last, collate_fn=collate_fn, **options
        )
        batches = [*loader, *loader]
        assert len(batches) == 2 * len(loader)
        results.append((describe(batches), qg.rand(1).item()))
    assert results[0] == results[1]


@pytest.mark.parametrize("order", ORDERS)
def test_tensor_datasets_are_never_read_sample_by_sample(order, monkeypatch):
    class Named(TensorDataset):
        name = "overrides nothing"

    dataset = Subset(data.random_split(Named(*numbered(20).tensors), [12, 8])[0], range(2, 9))
    monkeypatch.setattr(TensorDataset, "__getitem__", None)
    assert labels_of(DataLoader(dataset, 4, **ORDERS[order](7)))


def test_overridden_methods_are_honoured():
    class Negated(TensorDataset):
        def __getitem__(self, index):
            return 0, -super().__getitem__(index)[1]

    class Batched(TensorDataset):
        def __getitems__(self, indices):
            return [(0, len(indices)) for _ in indices]

    class Shifted(Subset):
        def __getitem__(self, index):
            return super().__getitem__(index - 1)

    class Sorted(data.RandomSampler):
        def __iter__(self):
            return iter(sorted(super().__iter__()))

    class Backwards(data.BatchSampler):
        def __iter__(self):
            return reversed(list(super().__iter__()))

    plain = numbered(3)
    assert labels_of(DataLoader(Subset(Negated(*plain.tensors), [2, 1]), 2)) == [[-2, -1]]
    assert labels_of(DataLoader(Subset(Batched(*plain.tensors), [2, 1]), 2)) == [[2, 2]]
    assert labels_of(DataLoader(Shifted(plain, [0, 1, 2]), 3)) == [[2, 0, 1]]
    assert labels_of(DataLoader(plain, 3, sampler=Sorted(plain))) == [[0, 1, 2]]
    assert labels_of(DataLoader(plain, batch_sampler=Backwards(range(3), 2, False))) == [
        [2],
        [0, 1],
    ]


def test_unusual_indices_take_the_general_path():
    assert labels_of(DataLoader(Subset(numbered(4), {0: 3, 1: 1}), 2)) == [[3, 1]]
    assert labels_of(DataLoader(numbered(4), 2, sampler=[[0, 1], [3, 2]])) == [[[0, 1], [3, 2]]]
    assert labels_of(DataLoader(numbered(4), sampler=[slice(2)])) == [[[0, 1]]]


@pytest.mark.parametrize("index", [4, -5, -8])
def test_indices_out_of_range(index):
    for loader in (
        DataLoader(Subset(numbered(4), [index])),
        DataLoader(numbered(4), 1, None, [index]),
    ):
        with pytest.raises(IndexError):
            list(loader)


def test_batches_are_copies_that_carry_gradients():
    x, y = qg.ones(3, 2, requires_grad=True), qg.zeros(3)
    features, labels = next(iter(DataLoader(TensorDataset(x, y), 3, sampler=[0, 0, 2])))
    features.sum().backward()
    assert x.grad.tolist() == [[2, 2], [0, 0], [1, 1]]
    next(iter(DataLoader(TensorDataset(y), 3)))[0].add_(1)
    labels.add_(1)
    assert y.tolist() == [0, 0, 0]


def test_shuffling_follows_the_generator():
    loader = DataLoader(numbered(50), 50, shuffle=True)
    state = qg.get_rng_state()
    first, second = labels_of(loader), labels_of(loader)
    assert first != second
    assert sorted(first[0]) == sorted(second[0]) == list(range(50))
    qg.set_rng_state(state)
    own = [labels_of(DataLoader(numbered(50), 5, True, generator=seeded())) for _ in range(2)]
    assert own[0] == own[1]
    assert labels_of(loader) == first


def test_worker_options_change_nothing():
    options = {"num_workers": 4, "pin_memory": True, "persistent_workers": True}
    loader = DataLoader(numbered(9), 2, True, generator=seeded(), prefetch_factor=2, **options)
    assert labels_of(loader) == labels_of(DataLoader(numbered(9), 2, True, generator=seeded()))
    assert data.get_worker_info() is None


class Stream(data.IterableDataset):
    def __iter__(self):
        return iter(np.arange(5))

    def __len__(self):
        return 5


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"batch_size": 2}, [[0, 1], [2, 3], [4]]),
        ({"batch_size": 2, "drop_last": True}, [[0, 1], [2, 3]]),
        ({"batch_size": None}, [0, 1, 2, 3, 4]),
    ],
)
def test_iterable_dataset(options, expected):
    loader = DataLoader(Stream(), **options)
    assert [batch.tolist() for batch in [*loader, *loader]] == expected * 2
    assert len(loader) == len(expected)


def test_endless_sampler():
    loader = DataLoader(numbered(3), 2, sampler=(i % 3 for i in count()))
    assert labels_of(islice(loader, 3)) == [[0, 1], [2, 0], [1, 2]]


SAMPLES = [
    lambda library, i: library.ones(2, 1) * i,
    lambda library, i: (i, i / 3, i > 1, str(i), b"x"),
    lambda library, i: [np.full((2, 2), i, np.uint8), np.float32(i), np.int32(i), np.array(i / 2)],
    lambda library, i: {"a": [i, (i, i)], "b": OrderedDict(z=i, y=np.True_)},
    lambda library, i: Point(i, MappingProxyType({"k": range(i, i + 2)})),
    lambda library, i: str(i),
]


@pytest.mark.parametrize("make", SAMPLES)
def test_collate_and_convert_match_pytorch(make):
    ours, theirs = ([make(library, i) for i in range(3)] for library in (qg, torch))
    reference = torch.utils.data
    assert describe(data.default_collate(ours)) == describe(reference.default_collate(theirs))
    assert describe(data.default_convert(ours)) == describe(reference.default_convert(theirs))


@pytest.mark.parametrize(
    ("batch", "error", "message"),
    [
        ([None], TypeError, "NoneType.*collate_fn"),
        ([np.array(["a"])], TypeError, "<U1"),
        ([[1], [1, 2]], RuntimeError, r"unequal lengths \[1, 2\]"),
        ([np.ones(1), np.ones(2)], RuntimeError, "stack"),
    ],
)
def test_collate_errors(batch, error, message):
    with pytest.raises(error, match=message):
        data.default_collate(batch)


def test_concat_dataset():
    joined = data.ConcatDataset(["ab", "", "c"]) + ["d"]  # noqa: RUF005
    assert [joined[i] for i in range(-4, 4)] == list("abcdabcd")
    assert list(joined) == list("abcd")
    with pytest.raises(IndexError, match="-5"):
        joined[-5]


def test_subset_takes_lists_and_slices():
    subset = Subset(numbered(5), [4, 2, 0])
    assert (subset[[0, 2]][1].tolist(), subset[1:][1].tolist()) == ([4, 0], [2, 0])


@pytest.mark.parametrize("lengths", [[7, 0, 4], [0.5, 0.5], [0.3, 0.3, 0.4], [0.1] * 10, [1]])
def test_random_split(lengths):
    parts = data.random_split(range(11), lengths, seeded())
    assert list(map(len, parts)) == list(
        map(len, torch.utils.data.random_split(range(11), lengths))
    )
    order = [sample for part in parts for sample in part]
    assert order == qg.randperm(11, generator=seeded()).tolist()


def test_random_split_warns_of_an_empty_part():
    with pytest.warns(UserWarning, match="empty"):
        data.random_split(range(3), [0.9, 0.1])


def test_random_sampler_completes_each_pass():
    drawn = list(data.RandomSampler(range(5), num_samples=12))
    assert len(drawn) == 12
    assert sorted(drawn[:5]) == sorted(drawn[5:10]) == list(range(5))
    assert set(data.RandomSampler(range(5), True, 200)) == set(range(5))
    assert sorted(data.SubsetRandomSampler("cab")) == list("abc")


@pytest.mark.parametrize("scale", [1, 1e-300, 2e307])
def test_weighted_sampler_frequencies(scale):
    weights = np.array([0, 1, 0, 3, 6, 0])
    drawn = list(data.WeightedRandomSampler(weights * scale, 20_000))
    assert set(drawn) == {1, 3, 4}
    np.testing.assert_allclose(np.bincount(drawn, minlength=6) / 20_000, weights / 10, atol=0.015)


def test_weighted_sampler_without_replacement():
    sampler = data.WeightedRandomSampler([1, 0, 3, 6], 2, replacement=False)
    pairs = [tuple(sampler) for _ in range(3000)]
    assert all(first != second and 1 not in (first, second) for first, second in pairs)
    assert pairs.count((3, 2)) / 3000 == pytest.approx(6 / 10 * 3 / 4, abs=0.035)
    assert pairs.count((2, 3)) / 3000 == pytest.approx(3 / 10 * 6 / 7, abs=0.035)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: TensorDataset(qg.ones(3, 2), qg.ones(4)), r"\(3, 2\), \(4,\)"),
        (lambda: TensorDataset(qg.tensor(1)), "rows"),
        (lambda: TensorDataset(), "rows"),
        (lambda: data.ConcatDataset([]), "at least one"),
        (lambda: data.random_split(range(5), [3, 3]), "5 samples"),
        (lambda: data.random_split(range(5), [2.5, 2.5]), "counts"),
        (lambda: data.random_split(range(5), [6, -1]), "negative"),
        (lambda: data.RandomSampler([1], num_samples=0), "num_samples"),
        (lambda: data.WeightedRandomSampler([1, -2], 1), "got -2"),
        (lambda: data.WeightedRandomSampler([1, float("nan")], 1), "got nan"),
        (lambda: data.WeightedRandomSampler([0, 0], 1), "positive for 1"),
        (lambda: data.WeightedRandomSampler([1, 0], 2, False), "positive for 2"),
        (lambda: data.WeightedRandomSampler([[1]], 1), "one-dimensional"),
        (lambda: DataLoader([], shuffle=True), "empty"),
        (lambda: DataLoader([1], 0), "batch_size"),
        (lambda: DataLoader([1], 2.0), "batch_size"),
        (lambda: DataLoader([1], None, drop_last=True), "drop_last"),
        (lambda: DataLoader([1], shuffle=True, sampler=[0]), "shuffle"),
        (lambda: DataLoader([1], 2, batch_sampler=[[0]]), "batch_sampler"),
        (lambda: DataLoader([1], num_workers=-1), "num_workers"),
        (lambda: DataLoader(Stream(), shuffle=True), "IterableDataset"),
        (lambda: setattr(DataLoader([1]), "batch_size", 2), "cannot be changed"),
    ],
)
def test_bad_values(action, message):
    with pytest.raises(ValueError, match=message):
        action()


def test_bad_types():
    with pytest.raises(TypeError, match=r"argument 1 .*ndarray.*as_tensor"):
        TensorDataset(qg.ones(2), np.ones(2))
    with pytest.raises(TypeError, match="IterableDataset"):
        data.ConcatDataset([Stream()])

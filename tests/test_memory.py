"""The caching allocator, the lifetime of graphs, and sizes at the limits."""

import gc
import sys
import weakref

import numpy as np
import pytest

import quickgrad
from checks import Classifier, assert_equal, dirty_the_allocator, run_python
from quickgrad._C import memory_stats

MEGABYTE = 2**20
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="relies on Linux's memory handling")


@pytest.fixture
def bytes_in_use():
    """Counts from zero. The collector is off, so memory must be freed by reference counts alone."""
    gc.disable()
    start = memory_stats()["live_bytes"]
    yield lambda: memory_stats()["live_bytes"] - start
    gc.enable()


def megabyte(requires_grad=False):
    return quickgrad.ones(MEGABYTE // 4, requires_grad=requires_grad)


@pytest.mark.parametrize("name", ["SGD", "Adam"])
@pytest.mark.parametrize(
    ("widths", "batch_size"),
    [((2, 2), 10), ((20, 128, 256, 4), 8), ((784, 100, 100, 10), 128), ((300, 1024, 700, 10), 256)],
    ids=str,
)
def test_a_steady_step_takes_nothing_from_the_system(widths, batch_size, name, bytes_in_use):
    model = Classifier(quickgrad, widths, regularised=True)
    optimizer, batch = getattr(quickgrad.optim, name)(model.parameters), model.batch(batch_size)
    for _ in range(4):
        model.step(optimizer, batch)
    before = memory_stats()["system_allocations"], bytes_in_use()
    for _ in range(10):
        model.step(optimizer, batch)
    assert (memory_stats()["system_allocations"], bytes_in_use()) == before


def test_varying_batch_sizes_stay_within_twice_the_largest_step():
    def footprint(batch_sizes):
        source = f"""
            import quickgrad
            from checks import Classifier

            model = Classifier(quickgrad, (20, 128, 64, 4))
            optimizer = quickgrad.optim.Adam(model.parameters)
            features, labels = model.batch(2000)
            peak = 0
            for size in {batch_sizes}:
                model.step(optimizer, (features[:size], labels[:size]))
                stats = quickgrad._C.memory_stats()
                peak = max(peak, stats["live_bytes"] + stats["cached_bytes"])
            print(peak)
        """
        return int(run_python(source))

    largest = footprint("[2000] * 3")
    assert footprint("[*range(1, 2001), *range(2000, 0, -37)]") <= 2 * largest


def test_memory_lives_as_long_as_any_view_or_array_of_it(bytes_in_use):
    x = megabyte()
    view, array = x[5:6], x.numpy()
    del x
    del view
    assert bytes_in_use() >= MEGABYTE
    del array
    assert bytes_in_use() == 0


def test_a_borrowed_array_is_released_with_its_last_tensor(bytes_in_use):
    array = np.ones(5, np.float32)
    alive = weakref.ref(array)
    view = quickgrad.from_numpy(array)[1:]
    del array
    assert alive() is not None
    del view
    assert alive() is None


def test_backward_frees_saved_tensors_while_the_loss_lives_on(bytes_in_use):
    x = megabyte(requires_grad=True)
    loss = x.exp().tanh().sigmoid().square().sum()
    assert bytes_in_use() >= 4 * MEGABYTE
    loss.backward()
    x.grad = None
    assert bytes_in_use() < 1.5 * MEGABYTE


def test_nothing_is_saved_that_backward_does_not_need(bytes_in_use):
    x = megabyte(requires_grad=True)
    with quickgrad.no_grad():
        untracked = x.exp().tanh().sum()
    linear = (((x + 1) * 2 - x) / 3).sum()
    assert linear.requires_grad and not untracked.requires_grad
    assert bytes_in_use() < 1.5 * MEGABYTE


def write_through_a_view(x):
    y = x * 1
    y[:5].mul_(y[5:10].clone()).sigmoid_()
    return y[2:]


def retain(x):
    y = x.exp()
    y.retain_grad()
    y.sum().backward(retain_graph=True)


def fail_in_backward(x):
    y = x.exp()
    loss = y.tanh().sum()
    y.data.zero_()
    with pytest.raises(RuntimeError):
        loss.backward()


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x.exp(),
        lambda x: (x * 1).relu_(),
        lambda x: x.softmax(0).max(0),
        lambda x: x.exp().sum().backward(),
        lambda x: quickgrad.autograd.grad(x.exp().sum(), x, retain_graph=True),
        lambda x: x.exp().detach().numpy(),
        write_through_a_view,
        retain,
        fail_in_backward,
    ],
)
def test_graphs_hold_no_reference_cycles(use, bytes_in_use):
    use(megabyte(requires_grad=True))
    assert bytes_in_use() == 0


def test_a_cycle_through_an_attribute_is_collected():
    x = megabyte()
    x.owner = [x]
    alive = weakref.ref(x)
    del x
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    "link",
    [
        "y + 1",
        "y * one",
        "(y + y) / 2",
        "y.clone().add_(1)",
        "y.view(1)",
        "y.relu()",
        "y[:1].add_(1)",
    ],
)
def test_deep_graphs_run_and_are_freed_without_recursion(link):
    # A small stack makes any recursion over the chain overflow.
    run_python(f"""
        import threading, quickgrad
        from concurrent.futures import ThreadPoolExecutor

        def chain(finish):
            x, one = quickgrad.ones(1, requires_grad=True), quickgrad.ones(1, requires_grad=True)
            y = x * 1
            for _ in range(100_000):
                y = {link}
            finish(y)
            return x.grad

        threading.stack_size(512 * 1024)
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(chain, lambda y: None).result() is None
            assert pool.submit(chain, lambda y: y.backward()).result().item() == 1
        assert quickgrad._C.memory_stats()["live_bytes"] < 100_000
    """)


def huge(*shape):
    return quickgrad.ones(()).expand(shape)


@pytest.mark.parametrize(
    "request_too_much",
    [
        lambda: quickgrad.empty(2**32, 2**32),
        lambda: quickgrad.empty(2**62),
        lambda: quickgrad.empty(2**63 - 1, dtype=quickgrad.uint8),
        lambda: quickgrad.zeros(2**55),
        lambda: quickgrad.randn(2**21, 2**21, 2**22),
        lambda: quickgrad.eye(2**32),
        lambda: quickgrad.arange(2**62),
        lambda: quickgrad.arange(-(2**63), 2**63 - 1),
        lambda: quickgrad.arange(0, 1e300),
        lambda: quickgrad.linspace(0, 1, 2**62),
        lambda: quickgrad.randperm(2**62),
        lambda: huge(2**32, 2**32),
        lambda: huge(2**32, 1) + huge(2**32),
        lambda: huge(2**55).contiguous(),
        lambda: huge(2**28, 1) @ huge(1, 2**28),
        lambda: quickgrad.cat([huge(2**62)] * 4),
        lambda: quickgrad.empty(0).view(2**32, 2**32),
        lambda: quickgrad.ones(4).view(2**62 + 1, 4),
        lambda: quickgrad.ones(4).as_strided((5,), (2**62,)),
        lambda: quickgrad.ones(4).narrow(0, 2, 2**63 - 1),
        lambda: quickgrad.nn.functional.one_hot(quickgrad.tensor([2**62])),
    ],
)
def test_impossible_sizes_raise_at_once(request_too_much):
    with pytest.raises((RuntimeError, MemoryError, IndexError)):
        request_too_much()
    assert quickgrad.ones(3).sum().item() == 3


@linux_only
def test_offsets_past_two_to_the_31():
    # Untouched pages of a private mapping cost nothing, so this needs almost no real memory.
    run_python("""
        import mmap, numpy as np, quickgrad

        no_reserve = 0x4000
        stride = 2**31 + 5
        memory = mmap.mmap(-1, 4 * 3 * stride, mmap.MAP_PRIVATE | no_reserve)
        array = np.frombuffer(memory, np.float32).reshape(3, stride)
        array[:, -2:] = expected = np.float32([[1, 2], [3, 4], [5, 6]])
        whole = quickgrad.from_numpy(array)
        corner = whole[:, -2:]
        assert whole.numel() == 3 * stride and whole.view(-1)[3 * stride - 1].item() == 6
        assert corner.tolist() == corner.contiguous().tolist() == expected.tolist()
        assert corner.sum(0).tolist() == [9, 12] and corner.max(1).values.tolist() == [2, 4, 6]
        assert (corner @ corner.t()).tolist() == (expected @ expected.T).tolist()
        assert (corner.t() @ corner).tolist() == (expected.T @ expected).tolist()
        assert corner[[2, 0]].tolist() == [[5, 6], [1, 2]]
        assert whole.view(-1)[quickgrad.tensor([2 * stride - 1])].item() == 4
        corner.mul_(2)
        whole[[2], [stride - 1]] = -1
        assert array[:, -2:].tolist() == [[2, 4], [6, 8], [10, -1]]
    """)


@linux_only
def test_running_out_of_memory_is_an_exception_and_the_cache_gives_way():
    run_python("""
        import pathlib, resource, quickgrad

        def block(megabytes):
            return quickgrad.empty(megabytes * 2**20, dtype=quickgrad.uint8)

        pages = int(pathlib.Path("/proc/self/statm").read_text().split()[0])
        limit = pages * resource.getpagesize() + 1000 * 2**20
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        try:
            block(2000)
        except (MemoryError, RuntimeError):
            pass
        else:
            raise AssertionError("the limit was not reached")
        for megabytes in (400, 750, 300, 600):
            block(megabytes)
    """)


def test_results_that_are_mostly_zero_do_not_show_recycled_memory(isa):
    index = quickgrad.tensor([1])
    for pick in [
        lambda x: x[1, 2:3],
        lambda x: x[index, index],
        lambda x: x.gather(1, index[None]),
        lambda x: x.max(),
        lambda x: -quickgrad.nn.functional.nll_loss(x, quickgrad.tensor([-100, 2, -100])),
    ]:
        x = quickgrad.randn(3, 37, requires_grad=True)
        dirty_the_allocator()
        pick(x).sum().backward()
        assert_equal(np.sort(x.grad.numpy(), None), [0] * 110 + [1])
    for make in [lambda: quickgrad.zeros(37), lambda: quickgrad.empty(0, 37).sum(0)]:
        dirty_the_allocator()
        assert_equal(make(), [0] * 37)


def peak_growth(action):
    """The most tensor memory that `action` holds at once."""
    quickgrad._C.reset_peak_memory("cpu")
    before = quickgrad._C.memory_stats()["live_bytes"]
    action()
    return quickgrad._C.memory_stats()["peak_bytes"] - before


def test_memory_shared_with_numpy_is_not_copied_for_each_use():
    layer = quickgrad.nn.Linear(256, 256)
    exported = layer.weight.detach().numpy()

    def unroll():
        state = quickgrad.ones(1, 256)
        for _ in range(50):
            state = layer(state).tanh()
        state.sum().backward()

    assert peak_growth(unroll) < 4 * exported.nbytes


def test_a_matrix_times_a_batch_keeps_one_gradient():
    weight, batch = quickgrad.randn(256, 256, requires_grad=True), quickgrad.randn(64, 256, 2)
    assert peak_growth(lambda: (weight @ batch).sum().backward()) < 4 * weight.numel() * 4


def test_masked_assignment_needs_no_coordinates():
    x = quickgrad.ones(4, 3, 100, 100)
    assert peak_growth(lambda: x.__setitem__(x > 0, 0)) < x.numel() * 2
    assert not x.any()


def test_slices_add_their_gradients_into_one_buffer():
    x = quickgrad.ones(200, 1000, requires_grad=True)
    total = sum(row.sum() for row in x)
    assert peak_growth(total.backward) < 1.5 * x.numel() * 4
    assert (x.grad == 1).all()

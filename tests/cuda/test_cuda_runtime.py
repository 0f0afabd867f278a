"""Devices, copies, memory, and what bad input does."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import quickgrad
from checks import Classifier, as_array, assert_equal, run_python
from cuda_checks import emulated_only
from quickgrad import cuda, nn, optim
from quickgrad.nn import functional as F


def test_moving_and_describing():
    tensor = quickgrad.tensor([1.0, 2.0], requires_grad=True)
    moved = tensor.to("cuda")
    assert moved.device == quickgrad.device("cuda", 0) and moved.is_cuda and not tensor.is_cuda
    assert moved.cuda() is moved and moved.to(0) is moved and tensor.to(moved).is_cuda
    assert repr(moved.detach()) == "tensor([1., 2.], device='cuda:0')"
    assert moved.tolist() == [1, 2] and quickgrad.tensor(moved).is_cuda
    assert cuda.device_count() == 1 and cuda.get_device_name()
    (moved * moved).sum().cpu().backward()
    assert not tensor.grad.is_cuda and tensor.grad.tolist() == [2, 4]
    with pytest.raises(TypeError, match=r"cpu\(\)"):
        np.asarray(moved.detach())


@pytest.mark.parametrize(
    "build",
    [
        lambda d: quickgrad.arange(2, 9, 3, device=d),
        lambda d: quickgrad.linspace(0, 1, 5, device=d),
        lambda d: quickgrad.eye(3, device=d),
        lambda d: quickgrad.as_tensor(np.ones(3), device=d),
        lambda d: quickgrad.tensor([quickgrad.ones((), device=d)] * 2, device=d),
        lambda d: quickgrad.full_like(quickgrad.empty(2, device=d), 7),
        lambda d: F.one_hot(quickgrad.tensor([0, 2], device=d)),
        lambda d: quickgrad.ones(3, device=d) * quickgrad.tensor(2.0),
        lambda d: quickgrad.tensor(2.0) - quickgrad.ones((), device=d),
        lambda d: quickgrad.zeros(2, 3, device=d).copy_(quickgrad.arange(3)),
    ],
)
def test_constructors_and_cpu_scalars(build):
    assert build("cuda").is_cuda
    assert_equal(build("cuda"), build("cpu"))


def test_an_upload_keeps_its_values_when_the_source_changes_at_once():
    """Together these lap the ring of pinned buffers."""
    source, uploads = quickgrad.zeros(1_700_001), []
    for value in range(7):
        uploads.append(source.fill_(value).cuda())
    assert all((as_array(upload) == value).all() for value, upload in enumerate(uploads))


def test_memory_is_counted_and_returned():
    cuda.empty_cache()
    before = cuda.memory_allocated()
    cuda.reset_peak_memory_stats()
    tensor = quickgrad.ones(1 << 16, device="cuda")
    assert cuda.memory_allocated() == before + (1 << 18) == cuda.max_memory_allocated()
    del tensor
    assert cuda.memory_allocated() == before
    cuda.empty_cache()
    assert cuda.memory_reserved() == before


def test_exhausted_memory_raises_and_leaves_the_device_usable():
    with pytest.raises(cuda.OutOfMemoryError, match="out of memory"):
        quickgrad.empty(1 << 40, device="cuda")
    assert quickgrad.ones(3, device="cuda").sum().item() == 3


@pytest.mark.parametrize(
    "call",
    [
        lambda cpu, gpu: cpu + gpu,
        lambda cpu, gpu: cpu.sum().add_(gpu.sum()),
        lambda cpu, gpu: nn.Linear(2, 2).cuda()(cpu),
        lambda cpu, gpu: nn.BatchNorm1d(2)(gpu),
        lambda cpu, gpu: cpu[gpu > 0],
        lambda cpu, gpu: cpu.__setitem__(gpu > 0, 1),
        lambda cpu, gpu: setattr(cpu, "grad", gpu),
        lambda cpu, gpu: (gpu.requires_grad_() * 2).backward(cpu),
    ],
)
def test_mixed_devices_name_both(call):
    with pytest.raises(RuntimeError, match=r"same device, got (cpu and cuda:0|cuda:0 and cpu)"):
        call(quickgrad.ones(2, 2), quickgrad.ones(2, 2, device="cuda"))


def test_optimizer_state_left_behind_is_refused():
    model = nn.Linear(2, 2)
    optimizer = optim.Adam(model.parameters())
    model(quickgrad.ones(2)).sum().backward()
    optimizer.step()
    model.cuda()
    with pytest.raises(RuntimeError, match="same device"):
        optimizer.step()


def by_hand(parameters):
    class Descent(optim.Optimizer):
        def step(self):
            for parameter in parameters:
                parameter.data.sub_(0.1 * parameter.grad)

    return Descent(parameters, {})


def by_replacement(parameters):
    class Descent(optim.Optimizer):
        def step(self):
            for parameter in parameters:
                parameter.data = parameter.data - 0.1 * parameter.grad

    return Descent(parameters, {})


def test_a_layer_made_before_the_error_is_raised_is_still_initialised():
    F.one_hot(quickgrad.tensor([7], device="cuda"), 4)
    layer, norm = nn.Linear(100, 4, device="cuda"), nn.BatchNorm1d(4, device="cuda")
    with pytest.raises(IndexError):
        cuda.synchronize()
    assert 0.05 < layer.weight.abs().max() <= 0.1 and (norm.weight == 1).all()


@pytest.mark.parametrize("label", [5, -1, 2**40])
@pytest.mark.parametrize("make_optimizer", [optim.Adam, by_hand, by_replacement])
def test_a_bad_label_raises_at_the_next_read_and_changes_no_weights(label, make_optimizer):
    model = Classifier(quickgrad, device="cuda")
    optimizer = make_optimizer(model.parameters)
    before = model.bits()
    x, labels = model.batch()
    labels[3] = label
    with pytest.raises(IndexError, match=f"cross_entropy: target {label} is out of range"):
        model.step(optimizer, (x, labels))
    assert model.bits() == before
    first, *_, last = model.train(optimizer, [0] * 4)
    assert last < first


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, i: x[i], "index 7"),
        (lambda x, i: x[:, -i], "index -7"),
        (lambda x, i: x.index_select(0, i), "index_select: index 7"),
        (lambda x, i: x.gather(0, i.view(1, 2)), "gather: index 7"),
        (lambda x, i: x.requires_grad_()[i].sum().backward(), "index 7"),
        (lambda x, i: x.__setitem__(i, 0), "index 7"),
        (lambda x, i: F.one_hot(i, 4), "one_hot: class 7"),
        (lambda x, i: F.binary_cross_entropy(x / 2, x * 2), "between 0 and 1, got 2"),
        (lambda x, i: i // (i - 7), "division by zero"),
    ],
)
def test_bad_values_raise_once_and_leave_the_device_usable(call, message):
    x = quickgrad.ones(4, 4, device="cuda")
    call(x, quickgrad.tensor([1, 7], device="cuda"))
    with pytest.raises((IndexError, RuntimeError), match=message):
        cuda.synchronize()
    assert quickgrad.ones(3, device="cuda").sum().item() == 3


def test_threads_share_the_device():
    def train(seed):
        model = Classifier(quickgrad, seed=seed, device="cuda")
        model.train(optim.SGD(model.parameters, 0.1), range(8))
        return model.bits()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(train, range(3))) == [train(seed) for seed in range(3)]


@pytest.mark.parametrize("start", ["quickgrad.cuda.is_available()", "quickgrad.ones(1).cuda()"])
def test_use_after_fork_names_the_cause(start):
    output = run_python(f"""
        import os, quickgrad
        held = {start}
        if os.fork() == 0:
            del held
            try:
                quickgrad.ones(1, device="cuda").item()
            except RuntimeError as error:
                print(quickgrad.cuda.is_available(), error, flush=True)
            os._exit(0)
        os.wait()
        print(quickgrad.ones(2, device="cuda").sum().item())
    """)
    assert output.startswith("False cuda:") and "'spawn'" in output and output.endswith("2.0")


@emulated_only
def test_importing_and_cpu_training_do_not_start_cuda():
    run_python("""
        import ctypes, quickgrad
        from checks import Classifier
        model = Classifier(quickgrad)
        model.train(quickgrad.optim.Adam(model.parameters), range(2))
        quickgrad.device("cuda"), quickgrad.cuda.empty_cache(), quickgrad.cuda.memory_allocated()
        assert not ctypes.c_int64.in_dll(ctypes.CDLL(quickgrad._C.__file__), "shim_driver_calls")
    """)


@emulated_only
@pytest.mark.parametrize(
    ("state", "cause"),
    [("absent", "no NVIDIA driver"), ("no-device", "no NVIDIA GPU"), ("old-gpu", "capability 7")],
)
def test_an_unusable_gpu_names_the_cause(state, cause):
    source = """
        import quickgrad
        assert not quickgrad.cuda.is_available()
        try:
            quickgrad.nn.Linear(2, 2).cuda()
        except RuntimeError as error:
            print(error)
    """
    assert cause in run_python(source, SHIM_DRIVER=state)

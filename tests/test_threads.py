"""The thread pool, and how it lives with processes, Python threads and signals."""

import math
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import quickgrad
from checks import Classifier, as_array, leaves, normal, run_python, thread_count
from op_table import CASES
from quickgrad.nn import functional as F

needs_affinity = pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="Linux only")


def assert_same_bits_at_any_thread_count(compute):
    results = {}
    for count in (1, 2, 3, 7):
        with thread_count(count):
            quickgrad.manual_seed(0)
            results[count] = [as_array(tensor).tobytes() for tensor in compute()]
    assert [count for count in results if results[count] != results[1]] == []


def with_gradients(function, tensors):
    outputs = function(*tensors)
    output = outputs[0] if isinstance(outputs, tuple) else outputs
    if not output.requires_grad:
        return [output]
    sources = [tensor for tensor in tensors if tensor.requires_grad]
    return [output, *quickgrad.autograd.grad(output, sources, output.detach())]


def large_shape_sets(case):
    return [shapes for shapes in case.shape_sets if max(map(math.prod, shapes)) > 20_000]


@pytest.mark.parametrize(
    "case", [c for c in CASES if c.float_dtypes and large_shape_sets(c)], ids=lambda c: c.name
)
def test_ops_give_the_same_bits(case):
    for shapes in large_shape_sets(case):
        tensors = [quickgrad.tensor(a, requires_grad=d) for a, d in case.inputs(shapes, "float32")]
        assert_same_bits_at_any_thread_count(
            lambda tensors=tensors: with_gradients(lambda *xs: case.op(quickgrad, *xs), tensors)
        )


def normalise(x, weight):
    return F.batch_norm(x, None, None, weight, training=True)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (quickgrad.matmul, [(301, 523), (523, 259)]),
        (quickgrad.matmul, [(5, 30_011), (30_011, 7)]),
        (quickgrad.matmul, [(3001, 300), (300,)]),
        (quickgrad.matmul, [(500_009,), (500_009,)]),
        (quickgrad.matmul, [(5, 67, 131), (5, 131, 71)]),
        (F.linear, [(8, 513), (515, 513), (515,)]),
        (F.linear, [(259, 1031), (10, 1031), (10,)]),
        (F.linear, [(20_011, 9), (5, 9), (5,)]),
        (normalise, [(1031, 261), (261,)]),
        (normalise, [(50_021, 3), (3,)]),
        (normalise, [(67, 5, 601), (5,)]),
        (quickgrad.sum, [(2_000_003,)]),
        (quickgrad.var, [(1_000_003,)]),
        (F.dropout, [(500_009,)]),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_products_and_long_reductions_give_the_same_bits(function, shapes, isa):
    tensors = leaves(quickgrad, *(normal(*shape, seed=i) for i, shape in enumerate(shapes)))
    assert_same_bits_at_any_thread_count(lambda: with_gradients(function, tensors))


def test_random_streams_give_the_same_bits(isa):
    size = 300_007
    assert_same_bits_at_any_thread_count(
        lambda: [
            quickgrad.rand(size),
            quickgrad.randn(size),
            quickgrad.randn(size, dtype=quickgrad.float64),
            quickgrad.randint(1000, (size,)),
            quickgrad.randperm(size),
            quickgrad.empty(size).bernoulli_(0.3),
            quickgrad.get_rng_state(),
        ]
    )


@pytest.mark.parametrize("name", ["SGD", "Adagrad", "RMSprop", "Adadelta", "Adam", "AdamW"])
def test_training_gives_the_same_bits(name, isa):
    def train():
        model = Classifier(quickgrad, (203, 517, 131, 10), regularised=True)
        model.train(getattr(quickgrad.optim, name)(model.parameters), range(3), batch_size=67)
        return model.parameters

    assert_same_bits_at_any_thread_count(train)


def test_the_thread_count_can_be_set():
    with thread_count(5):
        for count in (0, -1):
            with pytest.raises((RuntimeError, ValueError), match=str(count)):
                quickgrad.set_num_threads(count)
        assert quickgrad.get_num_threads() == 5
    source = "import quickgrad; print(quickgrad.get_num_threads())"
    assert run_python(source, QUICKGRAD_NUM_THREADS="3") == "3"


@needs_affinity
def test_the_default_pool_fits_the_machine():
    default = int(run_python("import quickgrad; print(quickgrad.get_num_threads())"))
    assert 1 <= default == quickgrad._C.available_cores("") <= len(os.sched_getaffinity(0))


@needs_affinity
@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        ("0::/", {}, math.inf),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/", {"cpu.max": "nonsense"}, math.inf),
        ("0::/", {"cpu.max": "100000 100000"}, 1),
        ("0::/", {"cpu.max": "20000 100000"}, 1),
        ("0::/", {"cpu.max": "100000 50000"}, 2),
        ("0::/pod/job", {"pod/job/cpu.max": "100000 100000"}, 1),
        ("0::/pod/job", {"pod/cpu.max": "100000 100000", "pod/job/cpu.max": "max 100000"}, 1),
        ("0::/pod/job", {"pod/other/cpu.max": "100000 100000"}, math.inf),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1000"}, math.inf),
        (
            "5:memory:/\n3:cpu,cpuacct:/docker/id",
            {"cpu/cpu.cfs_quota_us": "1000", "cpu/cpu.cfs_period_us": "1000"},
            1,
        ),
    ],
)
def test_the_default_pool_fits_the_cgroup_quota(membership, files, limit, tmp_path):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (contents | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert quickgrad._C.available_cores(str(tmp_path)) == min(limit, len(os.sched_getaffinity(0)))


@needs_affinity
def test_one_allowed_cpu_starts_no_worker_and_survives_too_many():
    run_python("""
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        import quickgrad

        a = quickgrad.randn(300, 300)
        expected = a @ a
        assert quickgrad.get_num_threads() == len(os.listdir("/proc/self/task")) == 1
        quickgrad.set_num_threads(64)
        assert all((a @ a).equal(expected) for _ in range(20))
    """)


def test_an_idle_pool_uses_no_cpu():
    seconds = run_python("""
        import time, quickgrad

        quickgrad.set_num_threads(4)
        a = quickgrad.randn(400, 400)
        a @ a
        time.sleep(0.1)
        before = time.process_time()
        time.sleep(0.3)
        print(time.process_time() - before)
    """)
    assert float(seconds) < 0.01


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("busy", [False, True], ids=["idle parent", "busy thread in parent"])
def test_forked_children_compute_the_same(busy):
    run_python(f"""
        import os, signal, sys, threading, quickgrad

        quickgrad.set_num_threads(3)
        a = quickgrad.randn(300, 300)
        expected = a @ a

        def work():
            while {busy}:
                (a @ quickgrad.randn(300, 300)).sum()

        threading.Thread(target=work, daemon=True).start()
        for _ in range(10):
            if (child := os.fork()) == 0:
                signal.alarm(20)
                quickgrad.randn(300, 300)
                same = (a @ a).equal(expected)
                quickgrad.set_num_threads(2)
                sys.exit(0 if same and (a @ a).equal(expected) else 1)
            assert os.waitpid(child, 0)[1] == 0
            assert (a @ a).equal(expected)
    """)


@pytest.mark.parametrize("widths", [(12, 19, 5), (203, 517, 131, 10)], ids=["small", "threaded"])
def test_python_threads_train_their_own_models_to_the_serial_results(widths):
    def train(seed):
        model = Classifier(quickgrad, widths, seed=seed)
        return model.train(quickgrad.optim.Adam(model.parameters), range(25), 67), model.bits()

    with thread_count(3), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(train, range(4))) == list(map(train, range(4)))


def test_python_threads_add_into_one_gradient_without_losing_any():
    x, weight = quickgrad.ones(64, 500), quickgrad.ones(500, 500, requires_grad=True)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: F.linear(x, weight).sum().backward(), range(100)))
    assert (weight.grad == 6400).all()


def test_python_threads_draw_different_random_values():
    with ThreadPoolExecutor(4) as pool:
        draws = pool.map(lambda _: tuple(quickgrad.randn(300_000)[:4].tolist()), range(40))
        assert len(set(draws)) == 40


def test_grad_mode_belongs_to_its_thread():
    with quickgrad.no_grad(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(quickgrad.is_grad_enabled).result()
        assert not quickgrad.is_grad_enabled()


def test_the_pool_and_the_data_may_change_while_another_thread_computes():
    run_python("""
        import itertools, time, quickgrad
        from concurrent.futures import ThreadPoolExecutor

        a = quickgrad.ones(300, 300)
        with ThreadPoolExecutor(1) as pool:
            work = pool.submit(lambda: all((a @ a == 300).all() for _ in range(200)))
            for count in itertools.cycle([1, 4, 2, 7]):
                quickgrad.set_num_threads(count)
                a.data = quickgrad.ones(300, 300)
                quickgrad.zeros(300, 300)
                time.sleep(0)
                if work.done():
                    break
        assert work.result()
    """)


@pytest.mark.parametrize("widths", [(12, 19, 5), (300, 700, 700, 10)], ids=["small", "threaded"])
def test_the_process_exits_cleanly_while_daemon_threads_train(widths):
    for delay in (0.0, 0.01):
        run_python(f"""
            import threading, time, quickgrad
            from checks import Classifier

            started = threading.Semaphore(0)

            def train():
                model = Classifier(quickgrad, {widths})
                optimizer, batch = quickgrad.optim.Adam(model.parameters), model.batch(128)
                while True:
                    model.step(optimizer, batch)
                    started.release()

            for _ in range(2):
                threading.Thread(target=train, daemon=True).start()
                started.acquire()
            time.sleep({delay})
        """)


@pytest.mark.skipif(sys.platform == "win32", reason="needs interval timers")
@pytest.mark.parametrize("size", [3, 100_000])
def test_ctrl_c_arrives_between_whole_updates(size):
    # With a constant gradient and no epsilon, each Adam step moves every value by the rate.
    run_python(f"""
        import random, signal, quickgrad

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        random.seed(0)
        parameters = [quickgrad.zeros({size}, dtype=quickgrad.float64) for _ in range(6)]
        for parameter in parameters:
            parameter.requires_grad_().grad = -quickgrad.ones_like(parameter)
        groups = [dict(params=parameters[i : i + 2]) for i in (0, 2, 4)]
        optimizer = quickgrad.optim.Adam(groups, lr=1.0, eps=0.0)
        optimizer.step()
        for _ in range(100):
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 1e-3))
                while True:
                    optimizer.step()
            except KeyboardInterrupt:
                pass
            counts = [float(optimizer.state[p]["step"]) for p in parameters]
            counts += [round(end.item()) for p in parameters for end in (p.min(), p.max())]
            assert len(set(counts)) == 1, counts
            assert quickgrad.is_grad_enabled()
    """)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_training_goes_on_after_ctrl_c():
    run_python("""
        import os, signal, threading, quickgrad
        from checks import Classifier

        signal.signal(signal.SIGINT, signal.default_int_handler)
        model = Classifier(quickgrad, (300, 700, 700, 10))
        optimizer, batch = quickgrad.optim.SGD(model.parameters, lr=0.01), model.batch(128)
        first_loss = model.step(optimizer, batch)
        for _ in range(5):
            try:
                threading.Timer(0.01, os.kill, [os.getpid(), signal.SIGINT]).start()
                while True:
                    model.step(optimizer, batch)
            except KeyboardInterrupt:
                assert model.step(optimizer, batch) < first_loss
    """)


def long_backward(x):
    loss = (x @ x).sum()
    return lambda: loss.backward(retain_graph=True)


def long_update(x):
    x.grad = quickgrad.ones_like(x)
    return quickgrad.optim.Adam([x]).step


@pytest.mark.parametrize(
    ("size", "prepare"),
    [
        (600, lambda x: lambda: x @ x),
        (600, long_backward),
        (2000, lambda x: x.tanh),
        (2000, lambda x: x.sum),
        (2000, long_update),
    ],
    ids=["product", "backward", "elementwise", "reduction", "update"],
)
def test_long_work_releases_the_gil(size, prepare):
    work = prepare(quickgrad.ones(size, size, requires_grad=True))
    ticks, done = [], threading.Event()

    def tick():
        while not done.is_set():
            ticks.append(None)
            time.sleep(1e-4)

    # With this interval the ticking thread runs only when this one lets go of its own accord.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    ticker = threading.Thread(target=tick)
    ticker.start()
    try:
        before = len(ticks)
        for _ in range(200):
            work()
            if len(ticks) > before:
                break
        assert len(ticks) > before
    finally:
        done.set()
        sys.setswitchinterval(interval)
        ticker.join()


def test_threads_that_share_a_parameter_lose_no_gradient():
    parameter = quickgrad.zeros(1000, 1000, requires_grad=True)

    def accumulate():
        for _ in range(100):
            parameter.sum().backward()

    threads = [threading.Thread(target=accumulate) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (parameter.grad == 200).all()


def test_data_can_be_replaced_under_a_running_op():
    run_python("""
        import threading, quickgrad
        weight, done = quickgrad.zeros(2_000_000), threading.Event()

        def replace():
            for turn in range(30):
                weight.data = quickgrad.zeros(1_000_000 * (1 + turn % 3))
                quickgrad._C.empty_cache("cpu")
            done.set()

        threading.Thread(target=replace).start()
        while not done.is_set():
            assert weight.exp().amin() == 1
    """)

"""Every row of op_table.py, on each instruction set."""

import platform
import shutil
from collections import Counter

import numpy as np
import pytest
import torch

import quickgrad
from checks import GuardedMemory, as_array, assert_all_close, assert_equal, normal, run_python
from op_runner import apply, cases, evaluate, layout_mixes, small_shape_sets, weighting
from op_table import CASES

# Two pools that spin for the same cores would make these tests ten times slower.
torch.set_num_threads(1)


def assert_follows_pytorch(case, inputs, note, *layouts, **limits):
    outputs, gradients = evaluate(quickgrad, case, inputs, *layouts)
    expected_outputs, expected_gradients = evaluate(torch, case, inputs, *layouts)
    assert_all_close(outputs, expected_outputs, f"outputs for {note}", **limits)
    assert_all_close(gradients, expected_gradients, f"gradients for {note}", **limits)


def test_rows_have_distinct_names():
    assert [name for name, count in Counter(c.name for c in CASES).items() if count > 1] == []


@cases(lambda case: case.float_dtypes)
def test_values_and_gradients_follow_pytorch(case, isa):
    for dtype in case.float_dtypes:
        for shapes in case.shape_sets:
            assert_follows_pytorch(case, case.inputs(shapes, dtype), f"{dtype} {shapes}")


@cases(lambda case: case.exact_dtypes)
def test_integers_and_bools_follow_pytorch(case, isa):
    for dtype in case.exact_dtypes:
        is_first = dtype == case.exact_dtypes[0]
        for shapes in case.shape_sets if is_first else small_shape_sets(case):
            assert_follows_pytorch(case, case.inputs(shapes, dtype), f"{dtype} {shapes}")


@cases()
def test_non_contiguous_inputs_and_gradients(case, isa):
    dtype = case.dtypes[0]
    for shapes in small_shape_sets(case)[-3:]:
        inputs = case.inputs(shapes, dtype)
        for mix, last, scale in layout_mixes(inputs):
            note = f"{shapes} {[layout.__name__ for layout in [*mix, last]]}"
            assert_follows_pytorch(case, inputs, note, mix, last, scale=scale)


@cases(lambda case: case.reference)
def test_values_follow_numpy(case, isa):
    for shapes in small_shape_sets(case):
        arrays = [array for array, _ in case.inputs(shapes, "float64")]
        expected = case.reference(*arrays)
        expected = expected if isinstance(expected, tuple) else [expected]
        outputs = apply(quickgrad, case, map(quickgrad.tensor, arrays))
        assert_all_close(outputs, [*map(np.asarray, expected)], f"{shapes}")


def is_smooth(case):
    domains = [domain for domain in case.domains if domain.differentiable]
    changes_dtype = case.name == "float"
    return case.float_dtypes and not (changes_dtype or any(d.hits_kinks for d in domains))


@cases(is_smooth)
def test_gradients_follow_finite_differences(case, isa):
    step = 1e-6
    for shapes in filter(lambda shapes: 0 not in shapes[0], small_shape_sets(case)):
        inputs = case.inputs(shapes, "float64")
        outputs, gradients = evaluate(quickgrad, case, inputs)
        weights = [weighting(output) * output.requires_grad for output in outputs]
        moved = [position for position, (_, differentiable) in enumerate(inputs) if differentiable]
        for position, gradient in zip(moved, gradients, strict=False):
            direction = normal(*gradient.shape, dtype="float64", seed=2)
            heights = []
            for distance in (step, -step):
                arrays = [array for array, _ in inputs]
                arrays[position] = np.asarray(arrays[position] + distance * direction)
                results = apply(quickgrad, case, map(quickgrad.tensor, arrays))
                pairs = zip(results, weights, strict=True)
                heights.append(sum((as_array(result) * weight).sum() for result, weight in pairs))
            slope = (heights[0] - heights[1]) / (2 * step)
            assert (as_array(gradient) * direction).sum() == pytest.approx(slope, 1e-6, 1e-6), (
                f"input {position} of {shapes}"
            )


@pytest.fixture(scope="module")
def guarded_memories():
    return [GuardedMemory() for _ in range(max(len(case.domains) for case in CASES))]


@cases()
def test_inputs_are_neither_overrun_nor_changed(case, isa, guarded_memories):
    for dtype in case.dtypes:
        for shapes in small_shape_sets(case):
            inputs = case.inputs(shapes, dtype)
            tensors = [
                memory.place(array).requires_grad_(differentiable)
                for memory, (array, differentiable) in zip(guarded_memories, inputs, strict=False)
            ]
            roots = [output for output in apply(quickgrad, case, tensors) if output.requires_grad]
            if roots:
                sum(root.sum() for root in roots).backward()
            for tensor, (array, _) in zip(tensors, inputs, strict=True):
                assert_equal(tensor, array, f"{dtype} {shapes}")


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"),
    reason="needs qemu-x86_64 (Debian's qemu-user) to emulate an older CPU",
)
@pytest.mark.parametrize(("cpu", "set_count"), [("Nehalem", 1), ("Haswell", 2)])
def test_older_cpus_meet_no_instruction_that_they_lack(cpu, set_count):
    run_python(
        f"""
        import quickgrad
        from checks import Classifier
        from op_table import CASES

        assert len(quickgrad._C.instruction_sets()) == {set_count}
        for case in CASES:
            inputs = case.inputs(case.shape_sets[1 % len(case.shape_sets)], case.dtypes[0])
            output = case.op(quickgrad, *(quickgrad.tensor(a, requires_grad=d) for a, d in inputs))
            if getattr(output, "requires_grad", False):
                output.sum().backward()
        model = Classifier(quickgrad, (70, 130, 10), regularised=True)
        losses = model.train(quickgrad.optim.Adam(model.parameters, 0.01), [0] * 5, 70)
        assert losses[-1] < losses[0] / 2
        """,
        launcher=["qemu-x86_64", "-cpu", cpu],
        OPENBLAS_CORETYPE=cpu,
    )

"""Every row of op_table.py on the GPU."""

import pytest

import quickgrad
from checks import assert_all_close
from op_runner import apply, cases, evaluate, layout_mixes, small_shape_sets


def assert_follows_cpu(case, inputs, note, *layouts, **limits):
    outputs, gradients = evaluate(quickgrad, case, inputs, *layouts, device="cuda")
    expected_outputs, expected_gradients = evaluate(quickgrad, case, inputs, *layouts)
    assert all(tensor.is_cuda for tensor in outputs + gradients)
    assert_all_close(outputs, expected_outputs, f"outputs for {note}", **limits)
    assert_all_close(gradients, expected_gradients, f"gradients for {note}", **limits)


@cases()
def test_values_and_gradients_follow_the_cpu(case):
    for dtype in case.dtypes:
        for shapes in case.shape_sets if dtype == case.dtypes[0] else small_shape_sets(case):
            assert_follows_cpu(case, case.inputs(shapes, dtype), f"{dtype} {shapes}")


@cases()
def test_non_contiguous_inputs_and_gradients(case):
    for shapes in small_shape_sets(case)[-2:]:
        inputs = case.inputs(shapes, case.dtypes[0])
        for mix, last, scale in layout_mixes(inputs):
            note = f"{shapes} {[layout.__name__ for layout in [*mix, last]]}"
            assert_follows_cpu(case, inputs, note, mix, last, scale=scale)


@cases(lambda case: len(case.domains) > 1)
@pytest.mark.parametrize("odd_one_out", ["cpu", "cuda"])
def test_mixed_devices_are_refused_or_give_the_right_result(case, odd_one_out):
    """Indices, 0-d tensors and assigned values may come from the CPU; nothing else may."""
    others = "cuda" if odd_one_out == "cpu" else "cpu"
    for shapes in small_shape_sets(case)[:3]:
        arrays = [array for array, _ in case.inputs(shapes, case.dtypes[0])]
        expected = apply(quickgrad, case, map(quickgrad.tensor, arrays))
        for position in range(len(arrays)):
            devices = [odd_one_out if i == position else others for i in range(len(arrays))]
            tensors = [quickgrad.tensor(a, device=d) for a, d in zip(arrays, devices, strict=True)]
            try:
                outputs = apply(quickgrad, case, tensors)
            except RuntimeError as error:
                assert "same device" in str(error) and "cuda:0" in str(error)
            else:
                assert_all_close(outputs, expected, f"{shapes} on {devices}")

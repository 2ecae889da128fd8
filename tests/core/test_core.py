import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from gymnasium.vector.utils import batch_space
from helpers import NESTED, python

from rlbook.core import get_device
from rlbook.core.files import atomic_write
from rlbook.core.masks import as_mask
from rlbook.core.spaces import bounds, from_gym, to_gym

CPU = torch.device("cpu")


@pytest.mark.parametrize("seed", range(5))
def test_values_survive_the_round_trip(seed):
    batches = batch_space(NESTED, 4)
    batches.seed(seed)
    batch = batches.sample()
    tensors = from_gym(NESTED, batch, CPU)
    assert tensors["z"]["0"].tolist() == (batch["z"][0] + 1).tolist()
    np.testing.assert_equal(to_gym(NESTED, tensors), dict(batch))


PIXELS, WIDE = Box(0, 255, (1,), np.uint8), Box(-np.inf, np.inf, (2,), np.float64)
COUNT = Box(0, 2**40, (), np.int64)


@pytest.mark.parametrize(
    ("leaf", "batch", "message"),
    [
        (PIXELS, [[0.8]], "action.x to hold integers that fit uint8.* got 0.8"),
        (PIXELS, [[300.0]], "got 300.0"),
        (PIXELS, [[-1]], "got -1"),
        (Discrete(3), [1.5], "action.x to hold integers.* got 1.5"),
        (MultiBinary(1), [[np.nan]], "got nan"),
        (Discrete(3), ["left"], "action.x to hold int64 numbers"),
        (COUNT, [2**24 + 1], "action.x is too large.* 16777217. Subtract an offset"),
        (WIDE, [[0, 1.7e9], [0, 1.7e9 + 1]], r"action.x\[1\] is too large"),
        (WIDE, 1.7e9 + 0.37 + 60 * np.arange(400).reshape(2, -1).T, "too large"),
        (Dict(y=PIXELS), {"z": [[0]]}, r"action.x to have \['y'\]"),
    ],
)
def test_what_a_tensor_cannot_carry_is_refused_by_name(leaf, batch, message):
    with pytest.raises(ValueError, match=message):
        from_gym(Dict(x=leaf), {"x": batch}, CPU, "action")


def test_other_dtypes_of_the_same_numbers_give_the_same_tensors():
    for dtype in (np.float64, np.float32, np.uint8, np.int32, np.uint64):
        found = from_gym(Discrete(3, start=1), np.array([1, 3], dtype), CPU)
        assert (found.dtype, found.tolist()) == (torch.int64, [0, 2])
        found = from_gym(PIXELS, np.array([[255]], dtype), CPU)
        assert (found.dtype, found.tolist()) == (torch.uint8, [[255]])
    assert from_gym(COUNT, [2**24 - 1], CPU).tolist() == [2**24 - 1]


def test_float64_values_that_are_merely_large_or_at_rest_are_kept():
    walk = np.random.default_rng(0).normal(size=(100_000, 2)).cumsum(0)
    values = [1e8, 1.25] + walk * [1e3, 1e-10]
    np.testing.assert_allclose(from_gym(WIDE, values, CPU), values, rtol=1e-7)


def test_float32_bounds_lie_inside_float64_ones():
    low, high = bounds(Box(-0.1, 0.1, (1,), np.float64), CPU)
    assert -0.1 <= low.item() < -0.0999999 < 0.0999999 < high.item() <= 0.1


def test_the_largest_float_means_no_bound():
    huge = np.finfo(np.float32).max
    assert torch.cat(bounds(Box(-huge, huge, (1,)), CPU)).isinf().all()


def test_every_form_of_a_mask_means_the_same():
    space, expected = (
        MultiDiscrete([2, 3]),
        [[[False, True, False], [True, False, True]]],
    )
    end_to_end = torch.tensor([[0, 1, 1, 0, 1]], dtype=torch.int8)
    by_entry = {"0": end_to_end[:, :2], "1": end_to_end[:, 2:]}
    for form in (end_to_end, by_entry, torch.tensor(expected)):
        assert as_mask(space, form).tolist() == expected
    coded = as_mask(MultiBinary(3), torch.tensor([[0, 1, 2]]))
    assert coded.tolist() == [[[True, False], [False, True], [True, True]]]


@pytest.mark.parametrize(
    ("space", "mask", "message"),
    [
        (Discrete(3), torch.ones(1, 4), r"expected \[3\]"),
        (MultiBinary(3), torch.ones(1, 3, dtype=torch.bool), r"expected \[3, 2\]"),
        (NESTED, torch.ones(1, 3), "nested like"),
        (NESTED, {"aa": torch.ones(1, 6)}, "Did you mean 'a'"),
        (Box(0, 1), torch.ones(1, 1), "Only discrete"),
    ],
)
def test_a_mask_that_does_not_fit_is_refused(space, mask, message):
    with pytest.raises(ValueError, match=message):
        as_mask(space, mask)


def test_a_missing_gpu_is_an_error(monkeypatch):
    monkeypatch.setenv("RLBOOK_DEVICE", "cuda:99")
    with pytest.raises(RuntimeError, match="RLBOOK_DEVICE='cuda:99'"):
        get_device()
    monkeypatch.setenv("RLBOOK_DEVICE", " CPU\r\n")
    assert get_device() == CPU


def test_a_failed_write_keeps_the_old_file_and_leaves_no_litter(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(OSError, match="full"), atomic_write(path) as scratch:
        scratch.write_text("half")
        raise OSError("disk full")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_importing_changes_nothing_and_loads_no_extra():
    done = python("""
import importlib, pkgutil, sys, torch, rlbook
from torch.distributions import Distribution
def state():
    return torch.get_num_threads(), torch.get_rng_state().tolist(), Distribution._validate_args
before = state()
for module in pkgutil.iter_modules(rlbook.__path__):
    if module.name != "viz":
        importlib.import_module(f"rlbook.{module.name}")
assert state() == before
assert not {"matplotlib", "onnx", "onnxruntime", "chess", "pygame", "IPython"} & set(sys.modules)
""")  # noqa: E501
    assert done.returncode == 0, done.stderr

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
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

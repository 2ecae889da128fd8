import matplotlib
import pytest
import torch

from rlbook.core import get_device

matplotlib.use("Agg")
torch.set_num_threads(1)
# A run that asks for a GPU stops here if there is none, instead of skipping its tests.
get_device()


def pytest_addoption(parser):
    parser.addoption("--site", action="store_true", help="check the built HTML too")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    if item.get_closest_marker("site") and not item.config.getoption("site", False):
        pytest.skip("reads the built site: run `make book`, then pass --site")


@pytest.fixture(autouse=True)
def on_the_cpu(request, monkeypatch):
    """Tests marked gpu run on one. The others compare with values on the CPU."""
    device = "cuda" if request.node.get_closest_marker("gpu") else "cpu"
    monkeypatch.setenv("RLBOOK_DEVICE", device)


@pytest.fixture(autouse=True)
def doctests_write_elsewhere(request, monkeypatch):
    if isinstance(request.node, pytest.DoctestItem):
        monkeypatch.chdir(request.getfixturevalue("tmp_path"))

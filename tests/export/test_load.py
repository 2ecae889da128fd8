import json
import shutil

import numpy as np
import pytest
import torch
from helpers import DATA, python

from rlbook.export import forms, load_policy

SUFFIXES = ["onnx", "pt2"]
OBSERVATIONS = np.zeros((2, 3), np.float32)


def sample(suffix="onnx"):
    """A GRU over two stacked frames of Pendulum."""
    return DATA / f"policy-v1.{suffix}"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_stored_samples_of_version_1_act_as_their_actor_did(suffix):
    policy = load_policy(sample(suffix), trusted=suffix == "pt2")
    for step in json.loads((DATA / "policy-v1.played.json").read_text()):
        action = policy(step["observation"], is_init=step["is_init"])
        np.testing.assert_allclose(action, step["action"], atol=1e-5)


def test_the_description_is_enough_to_drive_the_file_without_torch():
    done = python(
        """
import json, sys
import numpy as np, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
assert [x.shape[0] for x in session.get_inputs()] == ["batch"] * 4
about = json.loads(session.get_modelmeta().custom_metadata_map["rlbook"])
feed = {k: np.zeros([2, *v["shape"]], v["dtype"]) for k, v in about["inputs"].items()}
for step in json.load(open(sys.argv[2])):
    feed |= {k: np.array(step[k], feed[k].dtype) for k in ("observation", "is_init")}
    out = dict(zip(about["outputs"], session.run(None, feed)))
    feed |= {name: out[source] for name, source in about["state"].items()}
    np.testing.assert_allclose(out["action"], step["action"], atol=1e-5)
assert not {"torch", "rlbook"} & set(sys.modules)
""",
        sample(),
        DATA / "policy-v1.played.json",
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("message", "observation", "is_init"),
    [
        ("batch axis", np.zeros(3), True),
        ("shape", np.zeros((2, 4)), True),
        ("shape", np.zeros((0, 3)), True),
        ("is_init", OBSERVATIONS, [True] * 3),
        ("Pass is_init", OBSERVATIONS, None),
        ("NaN", OBSERVATIONS * np.nan, False),
        ("changed from 2 to 5", np.zeros((5, 3)), False),
    ],
)
def test_bad_input_is_named_and_loses_no_state(message, observation, is_init):
    policy, twin = load_policy(sample()), load_policy(sample())
    policy(OBSERVATIONS + 1, True), twin(OBSERVATIONS + 1, True)
    with pytest.raises(ValueError, match=message):
        policy(observation, is_init)
    np.testing.assert_array_equal(
        policy(OBSERVATIONS, False), twin(OBSERVATIONS, False)
    )


def test_lists_float64_and_integer_flags_give_the_same_action():
    clean = load_policy(sample())(OBSERVATIONS + 1, np.ones(2, bool))
    for observation, flags in [([[1, 1, 1]] * 2, [1, 1]), (np.ones((3, 2)).T, False)]:
        np.testing.assert_array_equal(load_policy(sample())(observation, flags), clean)


def flip_a_bit(contents):
    middle = len(contents) // 3
    return contents[:middle] + bytes([contents[middle] ^ 1]) + contents[middle + 1 :]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("spoil", [lambda x: x[:-50], lambda x: b"", flip_a_bit])
def test_a_damaged_file_is_named(suffix, spoil, tmp_path):
    path = tmp_path / f"policy.{suffix}"
    path.write_bytes(spoil(sample(suffix).read_bytes()))
    with pytest.raises(ValueError, match="damaged"):
        load_policy(path, trusted=True)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_newer_format_is_named(suffix, monkeypatch):
    monkeypatch.setattr(forms, "VERSION", 0)
    with pytest.raises(ValueError, match="newer format 1"):
        load_policy(sample(suffix), trusted=True)


@pytest.mark.parametrize("name", ["policy.pt2", "policy.onnx", "policy"])
def test_only_a_trusted_pt2_is_opened_whatever_its_name(name, tmp_path, monkeypatch):
    opened, load = [], torch.export.load
    monkeypatch.setattr(torch.export, "load", lambda x: opened.append(x) or load(x))
    path = shutil.copy(sample("pt2"), tmp_path / name)
    with pytest.raises(ValueError, match="trusted=True"):
        load_policy(path)
    assert load_policy(shutil.copy(sample(), tmp_path / "onnx.pt2")) and not opened
    assert load_policy(path, trusted=True).description["form"] == "torch.export"
    assert opened

"""A study: against a plain loop, after a kill, and with settings that have changed."""

import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

from rlbook.study import Study, load_study, run_study

SAMPLE = Path(__file__).parent / "data" / "study-v1"
TWO = {"one": {"factor": 1}, "ten": {"factor": 10}}
CALLS = []


def scaled(seed, factor, extra=None):
    CALLS.append((factor, seed))
    return {"score": torch.tensor(factor * seed), "curve": np.array([seed, np.nan])}


def here(function, settings, seeds, folder):
    CALLS.clear()
    return run_study(function, settings, seeds, folder, workers=1, progress=False)


def test_results_are_by_label_and_seed_and_labels_take_turns(tmp_path):
    study = here(scaled, TWO, [10, 2], tmp_path)
    assert study["score"] == {"one": [10, 2], "ten": [100, 20]}
    assert CALLS == [(1, 10), (10, 10), (1, 2), (10, 2)]
    assert load_study(tmp_path)["score"] == {"one": [2, 10], "ten": [20, 100]}
    np.testing.assert_equal(study.results["ten"][2]["curve"], [2, np.nan])


def test_more_labels_and_seeds_run_only_what_is_new(tmp_path):
    here(scaled, {"ten": TWO["ten"]}, 2, tmp_path)
    assert here(scaled, TWO, 3, tmp_path)["score"]["ten"] == [0, 10, 20]
    assert CALLS == [(1, 0), (1, 1), (1, 2), (10, 2)]
    assert here(scaled, {"one": TWO["one"]}, [2], tmp_path)["score"] == {"one": [2]}
    assert not CALLS and list(load_study(tmp_path).results) == ["ten", "one"]


def test_equal_settings_in_another_form_are_no_change(tmp_path):
    extra = {"sizes": (8, 8), "gap": math.nan, "file": Path("a")}
    here(scaled, {"x": {"factor": np.int64(2), "extra": extra}}, 1, tmp_path)
    extra = {"file": "a", "gap": math.nan, "sizes": [8, 8]}
    here(scaled, {"x": {"extra": extra, "factor": 2}}, 1, tmp_path)
    assert not CALLS


def contents(folder):
    return {x: x.read_bytes() for x in folder.rglob("*.json")}


def test_changed_settings_are_refused_by_name_and_nothing_is_lost(tmp_path):
    here(scaled, TWO, 2, tmp_path)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match="'ten' have changed: factor was 10, and is 9"):
        here(scaled, TWO | {"ten": {"factor": 9}}, 3, tmp_path)
    assert contents(tmp_path) == before


def test_changed_code_or_a_changed_constant_is_refused(tmp_path):
    steps = 5

    def attempt(seed):
        return seed + steps

    here(attempt, {"x": {}}, 1, tmp_path)

    def attempt(seed):  # A comment is no change.
        return seed + steps

    assert here(attempt, {"x": {}}, 2, tmp_path)["score"] == {"x": [5, 6]}
    steps = 6
    with pytest.raises(ValueError, match="steps was 5, and is 6"):
        here(attempt, {"x": {}}, 2, tmp_path)
    steps = 5

    def attempt(seed):
        return seed - steps

    with pytest.raises(ValueError, match="its code was"):
        here(attempt, {"x": {}}, 2, tmp_path)


def test_a_failed_run_costs_no_other_and_is_tried_again(tmp_path):
    broken = {1}

    def attempt(seed):
        CALLS.append(seed)
        return 1 / (seed not in broken)

    with pytest.raises(RuntimeError, match="(?s)1 of 3.*with seed 1.*ZeroDivision"):
        here(attempt, {"x": {}}, 3, tmp_path)
    assert list(load_study(tmp_path).results["x"]) == [0, 2]
    broken.clear()
    here(attempt, {"x": {}}, 3, tmp_path)
    assert CALLS == [1]


def test_a_function_that_never_worked_can_be_mended_in_the_same_folder(tmp_path):
    def forgetful(seed, factor):
        pass

    with pytest.raises(RuntimeError, match="must return a score"):
        here(forgetful, TWO, 1, tmp_path)
    assert here(scaled, TWO, [1], tmp_path)["score"] == {"one": [1], "ten": [10]}


def test_a_runs_draws_depend_on_its_seed_alone(tmp_path):
    def draw(seed):
        return torch.rand((), device="cpu")

    state = torch.get_rng_state()
    (found,) = here(draw, {"x": {}}, [4], tmp_path)["score"]["x"]
    assert torch.equal(state, torch.get_rng_state())
    generator = torch.Generator().manual_seed(4)
    assert found == torch.rand((), generator=generator, device="cpu")


@pytest.mark.parametrize(
    ("function", "settings", "seeds", "message"),
    [
        (scaled, {"factor": [1, 2]}, 1, "a dict for each label"),
        (scaled, {}, 1, "a dict for each label"),
        (scaled, {"x": {"facter": 1}}, 1, "factor"),
        (scaled, {"x": {"factor": 1, "seed": 3}}, 1, "seed"),
        (scaled, {"x": {"factor": print}}, 1, "stores numbers"),
        (scaled, TWO, [1, 1], "different whole numbers"),
        (scaled, TWO, [0.5], "different whole numbers"),
        (scaled, TWO, 10**9, "seeds"),
        (scaled, TWO, range(10**12), "seeds"),
        (lambda seed: 1, {"x": {}}, 1, "made by def"),
    ],
)
def test_bad_input_is_refused_before_any_work(
    tmp_path, function, settings, seeds, message
):
    with pytest.raises((TypeError, ValueError), match=message):
        here(function, settings, seeds, tmp_path / "study")
    assert not CALLS and not (tmp_path / "study").exists()


def test_a_second_study_in_a_busy_folder_is_refused(tmp_path):
    def nested(seed):
        return here(scaled, TWO, 1, tmp_path)

    with pytest.raises(RuntimeError, match="Another study is running"):
        here(nested, {"x": {}}, 1, tmp_path)


PROGRAM = """
import os, pathlib, time
from rlbook.study import run_study

def attempt(seed):
    while seed > 1 and not pathlib.Path("go").exists():
        time.sleep(0.1)
    return {"score": seed, "process": os.getpid()}

print(run_study(attempt, {"x": {}}, 4, "study", workers=2)["score"])
"""


@pytest.mark.posix
def test_it_goes_on_after_a_kill(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "program.py"]
    with psutil.Popen(command, cwd=tmp_path, start_new_session=True) as first:
        while len(list(tmp_path.glob("study/runs/*.json"))) < 2:
            assert first.poll() is None
            time.sleep(0.1)
        os.killpg(first.pid, 9)
    before = load_study(tmp_path / "study")["process"]["x"]
    assert first.pid not in before

    (tmp_path / "go").touch()
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert printed == "{'x': [0, 1, 2, 3]}\n"
    assert load_study(tmp_path / "study")["process"]["x"][:2] == before


def test_the_table_has_the_iqm_and_keeps_labels_as_text():
    results = {
        "a|b_1 <i>": {i: {"score": 2000.0, "curve": [1]} for i in range(5)},
        "50% & more": {0: {"score": 0.12345}},
        "broken": {0: {"score": math.nan}, 1: {"score": 1}},
    }
    study = Study(dict.fromkeys(results, {}), results)
    rows = [
        [x.strip() for x in row[2:-2].split(" | ")] for row in str(study).split("\n")
    ]
    assert rows[0] == ["", "seeds", "score"]
    assert rows[2:] == [
        [r"a\|b\_1 \<i\>", "5", "2,000 (2,000 to 2,000)"],
        [r"50% \& more", "1", "0.123"],
        ["broken", "2", "1 not finite"],
    ]
    assert r"50\% \& more & 1 & 0.123 \\" in study.table(latex=True).split("\n")
    with pytest.raises(ValueError, match="Did you mean 'score'"):
        study.table("scores")


def test_the_stored_sample_opens_whole():
    study = load_study(SAMPLE)
    assert study.settings == TWO
    assert study["score"] == {"one": [0, 1], "ten": [0, 10]}
    np.testing.assert_equal(study["curve"]["ten"], [[0, np.nan], [1, np.nan]])


def test_a_newer_or_damaged_folder_is_named(tmp_path):
    here(scaled, TWO, 1, tmp_path)
    (tmp_path / "runs/1_0.json").write_text('{"sco')
    with pytest.raises(ValueError, match="1_0.json is damaged"):
        load_study(tmp_path)
    (tmp_path / "study.json").write_text(
        json.dumps({"format": "rlbook study", "version": 2})
    )
    with pytest.raises(ValueError, match="newer format 2"):
        load_study(tmp_path)

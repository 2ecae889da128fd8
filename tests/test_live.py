"""Live figures as Python makes them. tests/site drives them in a browser."""

import base64
import gzip
import hashlib
import io
import itertools
import json
import math
import tarfile
import traceback
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import numpy as np
import pytest
import torch
from bs4 import BeautifulSoup

from rlbook import viz
from rlbook.actors import Critic, QCritic, make_actor
from rlbook.collect import rollout
from rlbook.envs import CartPole, GridWorld, Pendulum
from rlbook.games import Chess, TicTacToe
from rlbook.viz import runtime


def config_of(figure):
    page = BeautifulSoup(figure._repr_html_(), "html.parser").iframe["srcdoc"]
    packed = BeautifulSoup(page, "html.parser").select_one("#config").string
    text = gzip.decompress(base64.b64decode(packed))
    return json.loads(text, parse_constant=pytest.fail)  # A browser refuses Infinity.


class Branching(CartPole):
    def transition(self, state, action):
        return super().transition(state, action if state.sum() > 0 else 1 - action)


class Drifting(CartPole):
    ticks = 0

    def transition(self, state, action):
        self.ticks += 1
        return super().transition(state + self.ticks / 1000, action)


class DriftingRandomWalk(Drifting):
    """It draws nothing, whatever its names say."""

    def __init__(self, **options):
        super().__init__(**options)
        self.RandomTable = torch.tensor([1.0, 2, 3, 4])

    def observe(self, state):
        return state * self.RandomTable


class Painted(CartPole):
    def draw(self, state):
        return np.zeros((8, 8, 3), np.uint8)


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        (Branching, "cannot be exported."),
        (Drifting, "not in its state"),
        (DriftingRandomWalk, "not in its state"),
        (Painted, "sketch"),
    ],
)
def test_an_env_that_a_page_cannot_run_is_recorded_with_the_reason(kind, reason):
    env = kind(seed=0)
    config = config_of(viz.play(env, make_actor(env, seed=0), steps=4))
    assert "tensor operations" not in config["reason"]  # Advice is for the author.
    assert reason in config["reason"] and "models" not in config
    assert config["returns"] == [0, 1, 2, 3, 4] and len(config["frames"]) == 5


def test_an_env_that_stacks_flags_with_numbers_plays_live():
    class Mixed(CartPole):
        def observe(self, state):
            return torch.stack([state[:, 0] > 0, *state.T[1:]], dim=-1)

    env = Mixed(seed=0)
    assert "models" in config_of(viz.play(env, make_actor(env, seed=0), steps=2))


def test_an_illegal_action_of_a_q_head_does_not_spoil_the_page():
    class OneWay(CartPole):
        def action_mask(self, state):
            return torch.stack([state[:, 0] < -9, state[:, 0] < 9], dim=-1)

    figure = viz.play(OneWay(), make_actor(OneWay(), head="q", seed=0), steps=2)
    for thought in config_of(figure)["thoughts"]:
        assert thought["action"] == thought["action_mask"][1:] == [1]
        assert thought["value"] == thought["scores"][1:]


def test_a_page_holds_no_data_of_the_env_that_it_does_not_use():
    env = CartPole(num_envs=2, seed=0)
    env.private = torch.full((4,), 0.7654321)
    config = config_of(viz.play(env, make_actor(env, seed=0), steps=2))
    for model in map(base64.b64decode, config["models"].values()):
        assert env.private.numpy()[0].tobytes() not in model and b".py" not in model


@pytest.mark.gpu
def test_an_env_on_a_gpu_plays_live():
    env = GridWorld(num_envs=2, seed=0)
    config = config_of(viz.play(env, make_actor(env, seed=0), steps=2))
    assert set(config["models"]) == {"policy", "env"} and env.device.type == "cuda"


def test_a_recording_holds_the_numbers_of_the_sketch():
    grid = GridWorld(layout="S.G")
    config = config_of(viz.play(grid, lambda data: torch.ones(1, dtype=torch.long)))
    assert config["frames"] == [[-1, 0] * 2, [0, 0] * 2, [1, 0] * 2]
    assert config["picture"]["shapes"][-2] == ["disc", "#0072b2", [None, None, 0.4]]


def test_a_shove_goes_the_way_that_it_says():
    pushes = torch.tensor([[1.0, 0], [-1, 0], [0, 1], [0, -1]])
    grid = GridWorld(layout="...\n.S.\n.X.")
    assert grid.disturb(torch.full((4,), 4), pushes).tolist() == [5, 3, 1, 4]
    for env, size in [(CartPole(), 4), (Pendulum(), 2)]:
        state = env.disturb(torch.zeros(1, size), pushes[:1])
        state = env.transition(
            state, torch.zeros(1, 1)[:, 0 if size == 4 else slice(1)]
        )[0]
        assert tip_of(env, state)[0] > 0
    level = torch.tensor([[-math.pi / 2, 0]])  # Pointing right, so up is anticlockwise.
    assert Pendulum().disturb(level, pushes[2:3])[0, 1] > 0


def tip_of(env, state):
    discs = [x for x in env.sketched(state).shapes if x.kind == "disc"]
    return [x.numbers[:2] for x in discs if torch.is_tensor(x.numbers[0])][-1]


@pytest.mark.parametrize(
    ("env", "hand", "tip"),
    [
        (Pendulum(), (0.3, -0.4), (0.6, -0.8)),
        (Pendulum(), (0.0, -2), (0, -1)),
        (CartPole(), (1.5, 9), (1.5, 0.492)),
        (GridWorld(layout="S#.\n..G"), (1.4, 0.1), (1, 0.5)),
        (GridWorld(layout="S#.\n..G"), (-9.0, -9), (-1, -0.5)),
        (GridWorld(layout="S#.\n..G"), (0.0, 0.5), (-1, 0.5)),
    ],
)
def test_what_is_dragged_comes_as_near_to_the_hand_as_it_can(env, hand, tip):
    state = env.drag(env.initial_state(1), torch.tensor([hand]))
    np.testing.assert_allclose(tip_of(env, state), tip, atol=1e-3)


@pytest.mark.parametrize("kind", ["value", "value with memory", "action", "q head"])
def test_a_recording_holds_the_action_and_the_critics_value_of_each_state(kind):
    make = CartPole if kind == "q head" else Pendulum
    options = {"q head": {"head": "q"}, "value with memory": {"memory": "gru"}}
    actor = make_actor(make(), seed=0, **options.get(kind, {}))
    critic = {"action": QCritic, "q head": lambda _: None}.get(kind, Critic)(actor)
    figure = viz.play(make(seed=0), actor, critic=critic, steps=5)
    data = rollout(make(seed=0), actor, steps=5, greedy=True)[0]
    if kind == "action":
        values = critic(actor.critic_inputs(data), data["action"]).mean(0)
    elif kind == "q head":
        values = actor.distribution(data)["action"].values.amax(-1)
    else:
        values = critic(data)
    thoughts = config_of(figure)["thoughts"][:5]
    for name, wanted in {"value": values.detach(), "action": data["action"]}.items():
        found = [x[name] for x in thoughts]
        np.testing.assert_allclose(found, wanted.reshape(5, 1), atol=1e-4)


class Frozen(CartPole):
    def sketch(self, state, canvas):
        canvas.disc((float(state[1]), 0), 1, (255, 0, 0))


def test_close_values_keep_their_own_frames():
    values = [20240101, 20240102, 0.99999999, 1.0, None]
    figure = viz.explore(lambda x: (line(), repr(x)), {"x": values}, start=20240102)
    config = config_of(figure)
    assert [caption for _, caption in config["frames"]] == list(map(repr, values))
    assert config["controls"][0]["start"] == 1


def line(*_):
    return viz.plot_lines([0, 1], {"": [0, 1]})


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: viz.play(CartPole(), fps=0), "fps"),
        (lambda: viz.play(CartPole(), critic=print), "critic must be"),
        (lambda: viz.play(Frozen()), "keep what moves as tensors"),
        (lambda: viz.unfold(TicTacToe()), "one root"),
        (lambda: viz.play(CartPole(), steps=10**9), "steps"),
        (lambda: viz.play(CartPole(), "tests/data/policy-v1.pt2"), "only an .onnx"),
        (lambda: viz.play(GridWorld(), "tests/data/policy-v1.onnx"), "another"),
        (lambda: viz.play(CartPole(), steps=1).save("agent.gif"), "end in .html"),
        (lambda: viz.explore(line, {"x": range(10**12)}), "500 combinations"),
        (lambda: viz.explore(line, {"x": itertools.count()}), "500 combinations"),
        (lambda: viz.explore(line, {"x": []}), "500 combinations"),
        (lambda: viz.explore(line, {"x": [1, 2]}, start=[3]), "start must"),
        (lambda: viz.explore(lambda x: None, {"x": [1]}), "must return axes"),
        (lambda: viz.play_bandit([0.5, 2]), "from 0 to 1"),
        (lambda: viz.edit_grid(GridWorld(layout="S" * 151), gamma=0.9), "150 cells"),
        (lambda: viz.play_search(Chess(), None), "ConnectFour"),
    ],
)
def test_bad_input_names_its_cause(call, words):
    with pytest.raises((ValueError, TypeError), match=words):
        call()


def test_captions_over_boards_stay_text():
    shown = TicTacToe().start(2).captioned(["<b>one", "two"])._repr_html_()
    assert BeautifulSoup(shown, "html.parser").text == "<b>onetwo"


@pytest.fixture
def registry(tmp_path, monkeypatch):
    """A folder that stands in for npm, with a package of two tiny files."""
    (folder := tmp_path / "npm/onnxruntime-web/-").mkdir(parents=True)
    with tarfile.open(
        folder / f"onnxruntime-web-{runtime.VERSION}.tgz", "w:gz"
    ) as file:
        for name in runtime.FILES:
            (member := tarfile.TarInfo(f"package/dist/{name}")).size = 2
            file.addfile(member, io.BytesIO(b"ok"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("NPM_CONFIG_REGISTRY", (tmp_path / "npm").as_uri())
    monkeypatch.chdir(tmp_path)
    return tmp_path / "npm"


def test_a_mirror_is_asked_once_and_its_password_is_never_shown(registry, monkeypatch):
    class Mirror(SimpleHTTPRequestHandler):
        def do_GET(self):
            token = base64.b64encode(b"me:right@secret").decode()
            is_known = self.headers["Authorization"] == f"Basic {token}"
            return super().do_GET() if is_known else self.send_error(401)

    digest = base64.b64encode(hashlib.sha256(b"ok").digest()).decode()
    monkeypatch.setattr(runtime, "FILES", dict.fromkeys(runtime.FILES, digest))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    refused = {
        "http://me:secret@{}/npm": "Unauthorized",
        "http://127.0.0.1:secret/x@{}/npm": "InvalidURL",
        "http://me:[secret@{}/npm": "ValueError",
        "me:secret@{}/npm": "unknown url type",
    }
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        for address, reason in refused.items():
            monkeypatch.setenv("NPM_CONFIG_REGISTRY", address.format(host))
            with pytest.raises(OSError, match=reason) as caught:
                runtime.runtime_script()
            assert "secret" not in "".join(traceback.format_exception(caught.value))
        monkeypatch.setenv(
            "NPM_CONFIG_REGISTRY", f"http://me:right%40secret@{host}/npm/"
        )
        script = runtime.runtime_script()
        server.shutdown()
    assert runtime.runtime_script() == script
    assert runtime.pack(b"ok") in script.read_text("utf-8")


def test_a_runtime_that_is_wrong_or_missing_is_refused(registry):
    with pytest.raises(OSError, match="wrong hash"):
        runtime.runtime_script()
    registry.rename(registry.with_name("gone"))
    with pytest.raises(OSError, match="could not be fetched"):
        runtime.runtime_script()
    assert not list(registry.parent.glob("rlbook/*"))

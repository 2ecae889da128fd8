"""MuJoCo's tasks are drawn with no display."""

import numpy as np
import pytest
from PIL import ImageColor

from rlbook import viz
from rlbook.collect import rollout
from rlbook.core.picture import BLUE
from rlbook.envs import GymEnv, draw_robot

mujoco = pytest.importorskip("mujoco")


def where_blue(picture):
    return np.argwhere((picture == ImageColor.getrgb(BLUE)).all(-1))


@pytest.mark.parametrize(
    "name", ["Hopper", "Ant", "Humanoid", "Reacher", "InvertedPendulum", "Swimmer"]
)
def test_a_task_is_filmed_whole(name):
    env = GymEnv(f"{name}-v5", 2, seed=0)
    assert viz.animate(env, steps=3).gif.startswith(b"GIF")
    parts = where_blue(picture := env.render())
    assert len(parts) > 30
    assert (parts > 0).all() and (parts + 1 < picture.shape[:2]).all()


def test_drawing_changes_no_reward():
    filmed, plain = GymEnv("Ant-v5", seed=0), GymEnv("Ant-v5", seed=0)

    def still(env, draws):
        def policy(data):
            if draws:
                env.render()
            return data["observation"][:, :8].tanh()

        return rollout(env, policy, 10)["next", "reward"].tolist()

    assert still(filmed, True) == still(plain, False)


@pytest.mark.parametrize("shape", ["sphere", "box"])
def test_a_part_is_drawn_where_its_joint_puts_it(shape):
    model = mujoco.MjModel.from_xml_string(f"""
        <mujoco><worldbody><body><body><joint type="slide" axis="1 0 0" range="-1 1"/>
        <geom type="{shape}" size="1 1 1"/></body></body></worldbody></mujoco>""")
    data = mujoco.MjData(model)
    data.qpos[0] = 0.6  # The 220 rows span three of its radii.
    found = where_blue(draw_robot(model, data))
    assert found.mean(0) == pytest.approx([110, 160 + 44], abs=2)
    assert (len(found) > 15_000) == (shape == "sphere")  # A disc, or only edges.

"""MuJoCo's bodies, drawn from where they are, which needs no display or OpenGL."""

from copy import copy
from itertools import combinations, product
from typing import Any

import gymnasium
import numpy as np
from PIL import Image, ImageDraw

from rlbook.core.picture import BLUE, RED, SKY

WIDTH, HEIGHT = 320, 220  # pixels
ROOM = 1.5  # The picture's height, as a multiple of the robot's size at rest.
GROUND = "#DDDDDD"
PLANE, SPHERE, CAPSULE = 0, 2, 3  # Of MuJoCo's mjtGeom.
SLIDING = 0, 2  # Of its mjtJoint: a free joint, and a slide.
TILT = np.radians(25)  # How far the camera looks down.
# The directions in the world of the picture's right, its bottom, and its viewer.
AXES = np.array(
    [[1, 0, 0], [0, -np.sin(TILT), -np.cos(TILT)], [0, -np.cos(TILT), np.sin(TILT)]]
)


def draw_robot(model: Any, data: Any) -> np.ndarray:
    """Return an RGB picture of a MuJoCo ``MjModel`` in the state of its ``MjData``.

    Capsules and spheres are drawn as they are, and any other shape as the box that is
    around it. The camera follows a robot that can travel, over a grid of squares that
    are one metre wide. A :class:`GymEnv` draws Gymnasium's MuJoCo ids this way. For
    MuJoCo's own renderer, which needs OpenGL, give it ``render_mode="rgb_array"``.
    """
    import mujoco

    data, at_rest = copy(data), mujoco.MjData(model)  # The env's own is left alone.
    mujoco.mj_kinematics(model, data)
    mujoco.mj_kinematics(model, at_rest)
    parts = np.flatnonzero(model.geom_type != PLANE).tolist()
    travels = (np.isin(model.jnt_type, SLIDING) & (model.jnt_limited == 0)).any()

    places, turns = at_rest.geom_xpos[parts], at_rest.geom_xmat[parts].reshape(-1, 3, 3)
    reaches = np.einsum("pij,pj->pi", abs(turns), model.geom_aabb[parts, 3:])
    low, high = (places - reaches).min(0), (places + reaches).max(0)
    if travels:
        low[2] = min(low[2], 0)  # Keep the ground in view.
    middle, scale = (low + high) / 2, HEIGHT / (ROOM * (high - low).max())
    if travels:
        middle[:2] += (data.xpos - at_rest.xpos)[1, :2]

    def pixel(point: Any) -> tuple[float, float]:
        x, y, _ = scale * AXES @ (point - middle)
        return WIDTH / 2 + x, HEIGHT / 2 + y

    image = Image.new("RGB", (WIDTH, HEIGHT), "white")
    pen = ImageDraw.Draw(image)
    for metre in range(-8, 9) if travels else ():
        x, y = round(middle[0]) + metre, round(middle[1]) + metre
        pen.line([pixel([x, middle[1] + end, 0]) for end in (-9, 9)], GROUND)
        pen.line([pixel([middle[0] + end, y, 0]) for end in (-9, 9)], GROUND)
    for part in sorted(parts, key=lambda x: data.geom_xpos[x] @ AXES[2]):
        centre, turn = data.geom_xpos[part], data.geom_xmat[part].reshape(3, 3)
        colour = {0: SKY, 1: RED}.get(model.geom_bodyid[part], BLUE)  # 0 is the world.
        radius, lines = _outline(model, part)
        radius = max(scale * radius, 1)
        for line in lines:
            ends = [pixel(centre + turn @ point) for point in line]
            pen.line(ends, colour, round(2 * radius))
            for end in ends:
                pen.circle(end, radius, colour)
    return np.array(image)


def _outline(model: Any, part: int) -> tuple[float, list[Any]]:
    """Return a radius, and the lines of a part in its own frame."""
    kind, (radius, half_length, _) = model.geom_type[part], model.geom_size[part]
    if kind in (SPHERE, CAPSULE):
        end = np.array([0, 0, half_length if kind == CAPSULE else 0])
        return radius, [(-end, end)]
    offset, half_sides = model.geom_aabb[part].reshape(2, 3)
    corners = np.array(list(product([-1, 1], repeat=3)))
    edges = [np.array(x) for x in combinations(corners, 2) if x[0] @ x[1] == 1]
    return 0, [offset + edge * half_sides for edge in edges]


class Drawn(gymnasium.Wrapper):
    """One of Gymnasium's MuJoCo envs, which :func:`draw_robot` renders."""

    render_mode = "rgb_array"

    def __init__(self, make: Any, **options: Any) -> None:
        super().__init__(make(**options))

    def render(self) -> Any:
        robot: Any = self.unwrapped
        return draw_robot(robot.model, robot.data)

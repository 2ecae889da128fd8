"""Changes to what an env shows, pays or takes."""

from rlbook.transforms.base import Transform, TransformedEnv
from rlbook.transforms.frames import FrameStack
from rlbook.transforms.scale import ScaleObservation, ScaleReward
from rlbook.transforms.select import HideObservation, SelectObservation
from rlbook.transforms.steps import StepCounter

__all__ = [
    "FrameStack",
    "HideObservation",
    "ScaleObservation",
    "ScaleReward",
    "SelectObservation",
    "StepCounter",
    "Transform",
    "TransformedEnv",
]

"""Spaces as JSON, so that a file knows how its inputs and outputs nest."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from rlbook.core.spaces import counts


def to_json(space: Any) -> dict[str, Any]:
    """Describe a space, but for the bounds of its boxes."""
    kind = next(
        kind.__name__
        for kind in (Dict, Tuple, Box, Discrete, MultiDiscrete, MultiBinary)
        if isinstance(space, kind)
    )
    if isinstance(space, Dict | Tuple):
        items = space.items() if isinstance(space, Dict) else enumerate(space)
        return {"kind": kind, "parts": [[key, to_json(part)] for key, part in items]}
    if isinstance(space, Box):
        return {"kind": kind, "shape": list(space.shape)}
    start = np.asarray(getattr(space, "start", 0)).tolist()
    return {"kind": kind, "options": counts(space).tolist(), "start": start}


def from_json(layout: dict[str, Any]) -> Any:
    """Rebuild a space, with its boxes unbounded."""
    match layout["kind"]:
        case "Dict":
            return Dict([(key, from_json(part)) for key, part in layout["parts"]])
        case "Tuple":
            return Tuple([from_json(part) for _, part in layout["parts"]])
        case "Box":
            return Box(-np.inf, np.inf, layout["shape"])
        case "Discrete":
            return Discrete(layout["options"], start=layout["start"])
        case "MultiDiscrete":
            return MultiDiscrete(layout["options"], start=layout["start"])
    return MultiBinary(np.shape(layout["options"]))

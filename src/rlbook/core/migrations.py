"""Files of earlier formats, rewritten in memory as the newest.

Each function takes the contents of one version to the next. No other module knows what
an earlier version held.
"""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

Contents = dict[str, Any]

ONLINE = ("DQN", "DDPG", "TD3", "SAC", "REDQ")
OFFLINE = ("Cloning", "CQL", "IQL")
# Settings that checkpoint format 1 holds, and that these algorithms have no use for.
UNUSED = {
    "DDPG": ["temperature"],
    "TD3": ["temperature"],
    "SAC": ["noise"],
    "REDQ": ["noise"],
    "Cloning": ["gamma", "tau"],
}


def upgrade(contents: Contents) -> Contents:
    """Return a file's contents in the newest version of its format."""
    steps = [
        _checkpoint_from_1,
        _checkpoint_from_2,
        _checkpoint_from_3,
        _checkpoint_from_4,
        _checkpoint_from_5,
    ]
    if contents["format"] == "rlbook replay buffer":
        steps = [_buffer_from_1, _buffer_from_2, _buffer_from_3]
    if contents["format"] == "rlbook policy":
        steps = [_policy_from_1]
    for step in steps[contents["version"] - 1 :]:
        contents = step(contents)
    return contents


def _buffer_from_1(old: Contents) -> Contents:
    """Version 1 has each column whole, and in one piece."""
    return old | {"columns": {k: [x] for k, x in old["columns"].items()}, "where": {}}


def _buffer_from_2(old: Contents) -> Contents:
    """In version 2, no buffer grows."""
    old["options"]["grows"] = False
    return old


def _buffer_from_3(old: Contents) -> Contents:
    """Version 3 has columns that repeat a row of the observation, or have ``~row``."""
    columns, frames, framed = old["columns"], {}, {}
    for key, where in old.pop("where").items():
        source = ("observation", *key[2 if key[0] == "next" else 1 :])
        shape = tuple(columns[key][0].shape[1:])
        if source not in frames:
            frames[source] = columns.pop(source)
            own = torch.arange(len(where), device="cpu")
            framed[source] = {"places": own[:, None], "shape": shape}
        places = where.where(where >= 0, sum(map(len, frames[source])) + ~where)
        framed[key] = {"places": places[:, None], "shape": shape}
        frames[source] += columns.pop(key)
    old.update(frames=frames, framed=framed)
    return old


def _buffers(kept: Any) -> Iterator[Contents]:
    """Yield the replay buffers among what a run keeps."""
    if isinstance(kept, dict) and kept.keys() >= {"columns", "hops", "options"}:
        yield kept
    elif isinstance(kept, dict | list | tuple):
        for part in kept.values() if isinstance(kept, dict) else kept:
            yield from _buffers(part)


def _checkpoint_from_1(old: Contents) -> Contents:
    """Version 1 has no recipe, and a fixed place for each part of a run."""
    own = {"actor": "as it was made, since checkpoint format 1 does not describe it"}
    reading = {"channels": "first", "whole_grids": False}
    recipe = {"reading": reading, "layer_norm": False, "clips": True, "own": own}
    if (run := old.get("run")) is None:
        return old | {"recipe": recipe}
    name, settings = run["algorithm"], run["settings"]
    kept = run["kept"] = {k: run.pop(k) for k in ("critic", "extras", "optimizer")}
    if name == "PPO":
        kept["largest_reward"] = kept["critic"]["scale.std"].item()
    if name in ONLINE:
        kept["buffer"] = _buffer_from_1(run["buffer"])
        kept["largest_reward"] = kept["extras"]["unit"].item()
        settings |= {"n_step": 1, "warmup_hold": 1}
    if name not in ("PPO", "Cloning", "DQN"):
        settings["critic_width"] = 64
    for unused in UNUSED.get(name, []):
        del settings[unused]
    episodes = run["episodes"] and {"made": None} | run["episodes"]
    run["episodes"], run["total_steps"] = {"collector": episodes}, None
    return old | {"recipe": recipe}


def _checkpoint_from_2(old: Contents) -> Contents:
    """Version 2 has no identity, and finds each kept value's place by its name."""
    if (run := old.get("run")) is None:
        return old
    name, kept = run["algorithm"], run["kept"]
    if "actor" in old:
        kept["actor"] = old["actor"]
    if name in ("PPO", *ONLINE, *OFFLINE):
        _split_extras(kept)
    if name in ONLINE:  # Its buffer has no columns for any other entries.
        kept["stored_keys"] = "observation", "action", "action_mask", "is_init", "next"
        kept["is_fine_tuning"], run["settings"]["recency"] = False, 0.0
    if "critic_width" in run["settings"] and name in (*ONLINE, *OFFLINE):
        run["settings"] = {"copy_encoder": False, "layer_norm": False} | run["settings"]
    if name == "AlphaZero":
        kept["buffer"] = _as_buffer(kept.pop("examples"), run["settings"]["capacity"])
    run |= {"kind": None, "inputs": {}}
    return old


def _checkpoint_from_3(old: Contents) -> Contents:
    """Version 3 has no facts about its actor, and no record of changed settings."""
    last = {k: x for k, x in old.get("actor", {}).items() if k.startswith("network.")}
    # In the last layers of make_actor, the biases start at 0. A memory's do not.
    is_trained = any(x.any() for k, x in last.items() if "bias" in k)
    old["facts"] = {"is_trained": is_trained, "needs_mask": False, "transforms": None}
    if (run := old.get("run")) is None:
        return old
    run["changes"], settings = [], run["settings"]
    for episodes in filter(None, run["episodes"].values()):
        earned = episodes.pop("earned")
        age = episodes.pop("age", earned * torch.nan)
        episodes["totals"] = {"return": earned, "length": age}
        old["facts"]["needs_mask"] |= "action_mask" in episodes["data"]
    if run["algorithm"] in (*ONLINE, *OFFLINE):
        if "memory.cell.weight_hh" in old["actor"]:
            settings["batch_size"] = settings["sequences"]
        for name in ("sequences", "normalize_weights", "make_critic", "temperature"):
            settings.pop(name, None)
            run["inputs"].pop(name, None)
    if run["algorithm"] in ("SAC", "REDQ", "CQL"):
        del settings["target_noise"]
    for buffer in _buffers(run["kept"]):
        _buffer_from_2(buffer)
    return old


def _checkpoint_from_4(old: Contents) -> Contents:
    """Version 4 halves even a large image, and its buffers are of version 3."""
    if "recipe" in old:
        old["recipe"]["reading"]["wide_strides"] = False
    for buffer in _buffers(old.get("run", {}).get("kept")):
        _buffer_from_3(buffer)
    return old


def _checkpoint_from_5(old: Contents) -> Contents:
    """Version 5 has no card, but its run knows some of what one says."""
    if (run := old.get("run")) is None:
        return old | {"card": {}}
    numbers = {
        k: x for k, x in run["settings"].items() if type(x) in (bool, int, float)
    }
    card = {"algorithm": run["algorithm"], "steps": run["steps"]}
    return old | {"card": card | {"settings": {"seed": run["seed"]} | numbers}}


def _policy_from_1(old: Contents) -> Contents:
    """Version 1 has no card."""
    return old | {"card": {}}


def _split_extras(kept: Contents) -> None:
    """Give what ``extras`` held its own names, and each loss its own optimiser."""
    extras = kept.pop("extras", {})

    def take(prefix: str) -> Contents:
        names = [name for name in extras if name.startswith(prefix)]
        return {name.removeprefix(prefix): extras.pop(name) for name in names}

    if body := take("network.") | take("actor."):
        lagging = {
            k: x for k, x in body.items() if not k.endswith(("epsilon", "noise"))
        }
        kept["target_actor"] = kept["actor"] | lagging
    others = {}  # Their weights follow the actor's in one optimiser, in this order.
    if target := take("critic."):
        kept["target_critic"] = others["critic"] = target
    if "log_temperature" in extras:
        kept["log_alpha"] = extras.pop("log_temperature")
        others["alpha"] = {"log_alpha": kept["log_alpha"]}
    if value := take("value."):
        kept["value"] = others["value"] = value
    for name in reversed(others):
        kept[f"{name}_optimizer"] = _split_off(kept["optimizer"], others[name])
    if not kept["critic"]:
        del kept["critic"]
    extras.pop("unit", None)  # The networks hold it too.
    if extras:  # A subclass added these.
        kept["extras"] = extras


def _split_off(optimizer: Contents, network: Contents) -> Contents:
    """Take a network's weights, which its state lists among others, off the end."""
    group, moments, taken = (
        optimizer["param_groups"][0],
        optimizer["state"],
        list[int](),
    )
    for name, x in reversed(network.items()):
        shape = moments.get(group["params"][-1], {}).get("exp_avg", x).shape
        if shape == x.shape and name.split(".")[0] not in ("unit", "scale"):
            taken.insert(0, group["params"].pop())
    state = {number: moments.pop(number) for number in taken if number in moments}
    return {"state": state, "param_groups": [group | {"params": taken}]}


def _as_buffer(examples: Contents, capacity: int) -> Contents:
    size = len(examples.get("value", ()))
    return {
        "columns": {(name,): [x] for name, x in examples.items()},
        "where": {},
        "capacity": capacity,
        "options": {"prioritized": False, "alpha": 0.6},
        "counters": [size, 1, 1.0],
        "random": json.dumps(np.random.default_rng(0).bit_generator.state),
        "hops": torch.zeros(size, dtype=torch.int32, device="cpu"),
    }

"""One step of an exported LSTM policy.

A layer of 64, an LSTM of 64 and a choice of two, in onnxruntime with a batch of one.
The peer is the same network in TorchRL's modules, traced at that fixed batch size. Our
file takes any batch size, and also normalises its input. Median of 15 rounds of 1,000.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from tensordict.nn import TensorDictModule, TensorDictSequential
from torch import nn
from torchrl.modules import LSTMModule

from benchmarks.timing import side_by_side, versus
from rlbook.actors import make_actor
from rlbook.envs import CartPole
from rlbook.export import export_policy

PACKAGES = ["torchrl", "onnxruntime"]


class Peer(nn.Module):
    def __init__(self):
        super().__init__()
        keys = {"in_keys": ["embed", "h", "c"], "out_keys": ["embed", "h2", "c2"]}
        encoder = nn.Sequential(nn.Linear(4, 64), nn.ReLU())
        self.policy = TensorDictSequential(
            TensorDictModule(encoder, ["observation"], ["embed"]),
            LSTMModule(64, 64, python_based=True, **keys),
            TensorDictModule(nn.Linear(64, 2), ["embed"], ["logits"]),
            TensorDictModule(partial(torch.argmax, dim=-1), ["logits"], ["action"]),
        ).select_out_keys("action", "h2", "c2")

    def forward(self, observation, is_init, h, c):
        return self.policy(observation=observation, is_init=is_init, h=h, c=c)


def one_step(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, feed = onnxruntime.InferenceSession(path, options), {}
    for given in session.get_inputs():
        shape = [size if isinstance(size, int) else 1 for size in given.shape]
        feed[given.name] = np.zeros(shape, bool if "bool" in given.type else "f")
    return partial(session.run, None, feed)


def run():
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "ours.onnx"), Path(folder, "theirs.onnx")
        env = CartPole(8, seed=0)
        export_policy(make_actor(env, memory="lstm", seed=0), env, ours)
        state = [torch.zeros(1, 64) for _ in "hc"]
        example = (torch.zeros(4), torch.zeros(1, dtype=torch.bool), *state)
        torch.onnx.export(Peer().eval(), example, theirs, verbose=False)
        mine, peer = side_by_side(one_step(ours), one_step(theirs), calls=1000)
    return [versus("One step", mine, "TorchRL", peer, 1)]

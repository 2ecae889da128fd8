"""
Keep a replay buffer on disk
============================

With ``folder=``, a buffer is memory-mapped, so it can be larger than memory. Sample it
by transitions, by epochs, or by windows of consecutive steps.
For the background, see :doc:`/notebooks/33-offline`.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib import pyplot

from rlbook import viz
from rlbook.collect import Collector
from rlbook.envs import CartPole
from rlbook.replay import ReplayBuffer

collector = Collector(CartPole(num_envs=256, seed=0))
with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
    buffer = ReplayBuffer(capacity=100_000, folder=folder, seed=0)
    for _ in range(10):
        buffer.extend(collector.collect(steps=50))

    # The files in the folder are working space. To keep the buffer, save it.
    buffer.save(Path(folder, "cartpole.pt"))
    loaded = ReplayBuffer.load(Path(folder, "cartpole.pt"), folder=folder)

    assert sum(len(batch) for batch in loaded.epoch(batch_size=4096)) == 100_000
    windows = loaded.sample_windows(100, length=15)

# A window that meets the end of its episode is padded. Keep four that are whole.
whole = windows[windows["valid"].all(dim=1)][:4]
assert not whole["next", "done"][:, :-1].any()  # None crosses an episode's end.
angles = {f"window {i}": row["observation"][:, 2] for i, row in enumerate(whole)}
labels = {"xlabel": "step of the window", "ylabel": "pole angle"}
viz.plot_lines(range(15), angles, title="Four windows from the buffer", **labels)
pyplot.show()

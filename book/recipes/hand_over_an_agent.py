"""
Hand an agent to a colleague
============================

An actor has a *card*, which says what it was trained in, and how. ``record_score`` adds
a score, and all that is needed to get it again. Every file of the actor carries the
card, and so does an exported policy. So a colleague who has only the file can make the
env, and check the score. An env that you wrote yourself has to be sent as code.
For the background, see :doc:`/notebooks/19-export`.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib import pyplot

from rlbook import viz
from rlbook.actors import make_actor
from rlbook.collect import evaluate, record_score, remake_env
from rlbook.envs import CartPole
from rlbook.training import load_actor, save_actor, train_ppo
from rlbook.transforms import FrameStack, HideObservation, TransformedEnv

env = TransformedEnv(CartPole(64), HideObservation(1, 3), FrameStack(2))
actor = make_actor(env, seed=0)
train_ppo(env, actor, 20_000, seed=0, progress=False)
record_score(env, actor)

with TemporaryDirectory() as folder:
    path = Path(folder, "agent.pt")
    save_actor(actor, path)
    theirs = load_actor(path)  # From here on, only the file is used.

print(theirs.card)
returns = evaluate(remake_env(theirs.card), theirs)
print(f"Played again, it scores {returns.mean():.4g}.")

(ax,) = viz.panels()
ax.hist(returns.cpu(), bins=20)
ax.axvline(theirs.card.score, color="black", linestyle="--")
ax.set(title="The line is the card's score", xlabel="return", ylabel="episodes")
assert returns.mean() == theirs.card.score
pyplot.show()

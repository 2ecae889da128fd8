"""AlphaZero on Connect Four.

`AlphaZero` and `make_network`, with their defaults, train for five minutes of CPU time,
and the learning rate follows that clock. The agent then plays 400 games with 100
simulations against UCT with 1,000 and no proofs, from openings of two random plies. The
interval is over the games. The aim is a score of 0.9. A slower CPU plays fewer
positions in that time, so expect a lower score from it.
"""

from time import process_time

from benchmarks.timing import by_seed
from rlbook.games import ConnectFour
from rlbook.search import NetworkEvaluator, Score, arena, make_network, search
from rlbook.training import AlphaZero

PACKAGES = ["numba"]
SECONDS, AIM = 300, 0.9


def attempt(seed):
    game = ConnectFour()
    network = make_network(game, seed=seed)
    search(game, game.start(), 2)  # Compiles.
    start = process_time()

    class Timed(AlphaZero):
        @property
        def share_done(self):
            return min(1, (process_time() - start) / SECONDS)

    for run in Timed(game, network, 10**9, seed=seed, progress=False):
        rounds = len(run.curves["steps"])
        if (process_time() - start) * (1 + 1 / rounds) > SECONDS:  # No time for more.
            break

    def agent(state):
        return search(game, state, 100, evaluator=NetworkEvaluator(network)).action

    def uct(state):
        return search(game, state, 1000, seed=seed, prove=False).action

    return {"steps": run.steps, "score": arena(game, agent, uct, 400, seed=seed)}


def run():
    return [
        {
            "Seed": str(seed),
            "Positions": f"{result['steps'] / 1000:,.0f}k",
            "Score": str(Score(*result["score"])),
            "Aim": f"{AIM}" + ", missed" * (result["score"][0] < AIM),
        }
        for seed, result in enumerate(by_seed(attempt, 5))
    ]

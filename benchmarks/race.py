"""What it takes to set Stable-Baselines3's models beside ours."""

import torch


def as_policy(model):
    """Return a Stable-Baselines3 model's greedy policy, for ``evaluate``."""
    memory = None

    def policy(data):
        nonlocal memory
        seen, first = data["observation"].numpy(), data["is_init"].numpy()
        if normalizer := model.get_vec_normalize_env():
            seen = normalizer.normalize_obs(seen)
        action, memory = model.predict(seen, memory, first, True)
        return torch.tensor(action)

    return policy


def warm_up():
    """Make PyTorch's first optimiser, whose imports neither side should pay for."""
    torch.optim.Adam([torch.zeros(1, requires_grad=True)]).step()

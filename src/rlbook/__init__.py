"""The library behind *From Step to Search: reinforcement learning in PyTorch*.

Import from its packages, such as ``rlbook.envs`` and ``rlbook.training``.
"""

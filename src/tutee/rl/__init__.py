"""Reinforcement learning on the batched environment contract."""

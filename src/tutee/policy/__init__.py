"""From a raw observation to a physical action: networks, the normaliser and ONNX export."""

from tutee.policy.network import Layer, Network, forward, orthogonal_layers, uniform_layers
from tutee.policy.normaliser import Moments, Normaliser
from tutee.policy.policy import Actor, Policy

__all__ = [
    "Actor",
    "Layer",
    "Moments",
    "Network",
    "Normaliser",
    "Policy",
    "forward",
    "orthogonal_layers",
    "uniform_layers",
]

"""From a raw observation to a physical action: networks, the normaliser and ONNX export."""

from tutee.policy.dense import Dense, Layer, forward, orthogonal_layers, uniform_layers
from tutee.policy.network import Network
from tutee.policy.normaliser import Moments, Normaliser
from tutee.policy.policy import Actor, Policy
from tutee.policy.recurrent import GRU

__all__ = [
    "GRU",
    "Actor",
    "Dense",
    "Layer",
    "Moments",
    "Network",
    "Normaliser",
    "Policy",
    "forward",
    "orthogonal_layers",
    "uniform_layers",
]

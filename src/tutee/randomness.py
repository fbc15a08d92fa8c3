"""The random streams that a user's code draws on without being given a seed."""

import contextlib
import random
import sys
from collections.abc import Iterable, Iterator

import numpy as np


@contextlib.contextmanager
def global_streams(*seed: int) -> Iterator[None]:
    """Seed the global generators of Python, NumPy and any loaded PyTorch, and put them back afterwards."""
    torch, words = sys.modules.get("torch"), np.random.SeedSequence(seed).generate_state(3).tolist()
    before = random.getstate(), np.random.get_state(legacy=False), torch and torch.get_rng_state()  # noqa: NPY002
    random.seed(words[0])
    np.random.seed(words[1])  # noqa: NPY002
    if torch:
        torch.default_generator.manual_seed(words[2])
    try:
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])  # noqa: NPY002
        if torch:
            torch.set_rng_state(before[2])


Stream = np.random.Generator | np.random.RandomState | random.Random


def reseed(streams: Iterable[Stream], seed: int) -> None:
    """Start each generator afresh, in place, on a stream of its own."""
    for index, stream in enumerate(streams):
        source = np.random.SeedSequence([seed, index])
        if isinstance(stream, np.random.Generator):
            stream.bit_generator.state = type(stream.bit_generator)(source).state
        else:
            stream.seed(int(source.generate_state(1)[0]))

"""Finding one side's parts among another's, where a dataset and a task name the same things differently."""

import re
from collections.abc import Mapping

import numpy as np

from tutee.arrays import Array
from tutee.errors import InputError, unknown
from tutee.spaces import Observation, Observations, Part

ROBOT_STATES = ("", "agent_pos", "joints")
"""What tasks call the part that LeRobot calls ``observation.state``: a flat observation has no name."""


def plain_name(part: Part) -> str:
    """Its name without the prefix that a dataset gives to every observation."""
    return re.sub(r"^(observations?|obs)(\.|$)", "", part.name)


def lerobot_name(part: Part) -> str:
    """The name that LeRobot's conventions give it."""
    name = plain_name(part)
    if part.image and not part.is_privileged:
        camera = re.sub(r"^(images?|pixels)(\.|$)", "", name)
        return f"observation.images.{camera}" if camera else "observation.image"
    return f"observation.{'state' if name in ROBOT_STATES else name}"


class Matching:
    """Makes observations of the ``wanted`` parts from those of the ``given`` ones.

    A wanted part is taken from where ``pairs`` says; or else from the part of its name, or of its name in LeRobot's
    conventions; or else from the only given vector or image, if it is the only wanted one too. A flat observation also
    matches a row of single numbers, such as a table's columns, or any parts that are ``is_ordered``.

    Args:
        pairs: by a wanted part's name, a given part's, such as ``joints``, ``joints[0:3]`` or ``arm+grip``.

    Attributes:
        sources: by each wanted part's name, where it comes from.
        unused: the names of the given parts that nothing is taken from.
    """

    def __init__(
        self, given: Observations, wanted: Observations, pairs: Mapping[str, str] = {}, is_ordered: bool = False
    ):
        self._given = given
        for name in pairs.keys() - {part.name for part in wanted.parts}:
            raise unknown("part of the policy", name, [part.name for part in wanted.parts])
        implied = _flat_pairs(given, wanted, is_ordered)
        self.sources = {
            part.name: pairs.get(part.name) or implied.get(part.name) or self._namesake(part, wanted)
            for part in wanted.parts
        }
        if missing := [part for part in wanted.parts if not self.sources[part.name]]:
            raise InputError(f"Nothing matches {Observations(tuple(missing))} among {given}.")
        self._columns = np.concatenate([np.zeros(0, int), *map(self._columns_for, wanted.columns)])
        self._images = [self._image_for(part) for part in wanted.images]
        used = {x for x, span in given.columns.items() if np.isin(range(span.start, span.stop), self._columns).any()}
        used |= {given.images[index] for index in self._images}
        self.unused = tuple(part.name for part in given.parts if part not in used)

    def __call__(self, observation: Observation) -> Observation:
        images = tuple(observation.images[index] for index in self._images)
        return Observation(np.take(observation.vectors, self._columns, axis=-1), images)

    def _namesake(self, part: Part, wanted: Observations) -> str:
        given, others = ([x for x in side.parts if x.image == part.image] for side in (self._given, wanted))
        for name_of in (plain_name, lerobot_name):
            found, rivals = ([x for x in side if name_of(x) == name_of(part)] for side in (given, others))
            if len(found) == len(rivals) == 1:
                return found[0].name
        return given[0].name if len(given) == len(others) == 1 else ""

    def _columns_for(self, part: Part) -> Array:
        source, pieces = self.sources[part.name], []
        spans = {one.name: np.arange(span.start, span.stop) for one, span in self._given.columns.items()}
        for piece in [source] if source in spans else map(str.strip, source.split("+")):
            cut = None if piece in spans else re.fullmatch(r"(.+)\[(\d*)(:?)(\d*)\]", piece)
            name, start, colon, stop = cut.groups() if cut else (piece, "", ":", "")
            if name not in spans:
                raise unknown("vector", name, spans)
            first = int(start or 0)
            pieces.append(spans[name][first : (int(stop) if stop else None) if colon else first + 1])
        if len(columns := np.concatenate(pieces)) != part.size:
            raise InputError(f"{part.name} needs {part.size} numbers, but {source} has {len(columns)}.")
        return columns

    def _image_for(self, part: Part) -> int:
        names, source = [one.name for one in self._given.images], self.sources[part.name]
        if source not in names:
            raise unknown("image", source, names)
        if (shape := self._given.images[names.index(source)].shape) != part.shape:
            raise InputError(f"{part.name} needs the shape {part.shape}, but {source} has {shape}.")
        return names.index(source)


def _flat_pairs(given: Observations, wanted: Observations, is_ordered: bool) -> dict[str, str]:
    """The pairs between one flat observation and several parts whose order is known."""
    ours, theirs = list(given.columns), list(wanted.columns)
    if given.width != wanted.width:
        return {}
    if len(theirs) == 1 < len(ours) and (is_ordered or not any(part.shape for part in ours)):
        return {theirs[0].name: "+".join(part.name for part in ours)}
    if len(ours) == 1 < len(theirs) and not any(part.shape for part in theirs):
        return {part.name: f"{ours[0].name}[{x.start}:{x.stop}]" for part, x in wanted.columns.items()}
    return {}

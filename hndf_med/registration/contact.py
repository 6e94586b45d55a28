"""The guarantee for several organs: no two cross, and none lies inside another.

Organs that overlap are pushed apart in rounds. A round finds where they touch, and refits one stage of each one's flow
with a term for that contact, so a mesh and its warp still agree.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import TypeAlias

import numpy as np

from hndf_med.errors import InputError
from hndf_med.geometry.surface import Surface
from hndf_med.model.warp import Warp
from hndf_med.registration.neighbours import Organ, Pair
from hndf_med.registration.pushing import Pushes, retreat
from hndf_med.registration.untangle import untangle
from hndf_med.shapes.shape import Shape
from hndf_med.threads import parallel_map

Untangled: TypeAlias = tuple[Warp, Surface, int]

_MOST_SLIDES = 4
_DENT = 1.5  # the overlap that sliding leaves, in edges of the finer mesh, so that organs end pressed together

_MOST_ROUNDS = 24
_PUSHING_ROUNDS = 6  # what is left after these has stalled, and retreats
_RETREAT = 0.15  # at first, beyond half the depth, in edges of the finer mesh
_ROUNDS_PER_STAGE = 4  # after this many, the coarsest stage that is left has done what it can

# The gap that a round aims for, in edges of the finer mesh. A round falls a little short, so stubborn places ask more.
_CLEARANCE = 0.08
_EXTRA_PER_ROUND = 0.08

_ADVICE = " Check the outlines where they meet, or register this organ by itself."


def separate(warps: Mapping[str, Warp], inputs: Mapping[str, Shape] | None = None) -> dict[str, Untangled | InputError]:
    """`untangle` each of one patient's organs, and move those that overlap until they only touch.

    Args:
        warps: Each organ's warp, all into one space.
        inputs: The shapes that they were fitted to. What a scan shows then keeps its place as far as it can, and what
            it does not show gives way. Without them, organs share each push equally, and slide.

    Returns:
        What `untangle` gives for each organ, or why it has no mesh. One that fails leaves no mark on the others.
    """
    results = dict(zip(warps, parallel_map(_untangled, warps.values()), strict=True))
    while True:  # each pass but the last gives up one organ
        sound = {name: result for name, result in results.items() if not isinstance(result, InputError)}
        organs = [Organ(name, *result, (inputs or {}).get(name)) for name, result in sound.items()]
        if failures := _part(sorted(organs, key=lambda organ: -organ.edge_mm)):
            results |= failures
        else:
            return results | {organ.name: (organ.warp, organ.surface, organ.remedies) for organ in organs}


def _untangled(warp: Warp) -> Untangled | InputError:
    try:
        return untangle(warp)
    except InputError as error:
        return error


def _part(organs: Sequence[Organ]) -> dict[str, InputError]:
    """Move `organs`, which go from the coarsest mesh to the finest. Gives nothing, or one that stands in the way."""
    pairs = [Pair(*two) for two in combinations(organs, 2)]
    _slide(organs, pairs)
    for number in range(_MOST_ROUNDS):
        if moving := _moving(organs, pairs):
            for organ in moving:
                own_pairs = [pair for pair in pairs if organ in pair]
                if number < _PUSHING_ROUNDS:
                    _push(organ, own_pairs, number)
                else:
                    _retreat(organ, own_pairs, number - _PUSHING_ROUNDS)
            _examine(pairs)

        if not _moving(organs, pairs):
            if failures := _untangle_again(organs):
                return failures
            _examine(pairs)
            if not any(pair.overlaps for pair in pairs):
                return {}
    return _give_up(organs, pairs)


def _push(organ: Organ, pairs: Sequence[Pair], number: int) -> None:
    """Leave each neighbour by the shortest way."""
    pushes = [pair.pushes(organ, _CLEARANCE, extra=_EXTRA_PER_ROUND * number) for pair in pairs]
    organ.give_way(Pushes.joined(pushes), number // _ROUNDS_PER_STAGE)


def _retreat(organ: Organ, pairs: Sequence[Pair], number: int) -> None:
    """Where ledges interlock, the shortest ways out conflict. There each organ shrinks a little instead."""
    pushes = []
    for pair in pairs:
        if pair.overlaps:
            length_mm = (max(pair.depth, 0) / 2 + _RETREAT * (1 + number / 2)) * pair.finer.edge_mm
            pushes.append(retreat(organ.surface, pair.offending(organ), length_mm=length_mm, rings=2 + 2 * number))
        else:
            pushes.append(pair.pushes(organ, _CLEARANCE))
    organ.give_way(Pushes.joined(pushes), coarsest_stage=len(organ.warp.code) - 1)


def _slide(organs: Sequence[Organ], pairs: Sequence[Pair]) -> None:
    """An organ that no scan shows can leave a deep overlap as a whole, and so keep its shape and its volume."""
    for _ in range(_MOST_SLIDES):
        deep = [pair for pair in pairs if pair.depth > 2 * _DENT]
        sliding = [organ for organ in organs if any(organ in pair for pair in deep) and not organ.is_seen.any()]
        if not sliding:
            return

        for organ in sliding:
            pushes = [pair.pushes(organ, -_DENT, most_remainder=np.inf) for pair in pairs if organ in pair]
            organ.slide(Pushes.joined(pushes))
        _examine(pairs)


def _moving(organs: Sequence[Organ], pairs: Sequence[Pair]) -> list[Organ]:
    moving = {pair.finer for pair in pairs if pair.overlaps} | {pair.coarser for pair in pairs if pair.needs_both}
    return [organ for organ in organs if organ in moving or organ.is_midway]


def _examine(pairs: Sequence[Pair]) -> None:
    list(parallel_map(Pair.examine, pairs))


def _untangle_again(organs: Sequence[Organ]) -> dict[str, InputError]:
    moved = [organ for organ in organs if not organ.is_untangled]
    for organ, result in zip(moved, parallel_map(_untangled, [organ.warp for organ in moved]), strict=True):
        if isinstance(result, InputError):
            return {organ.name: InputError("its mesh crosses itself when it gives way to its neighbours." + _ADVICE)}
        organ.accept(*result)
    return {}


def _give_up(organs: Sequence[Organ], pairs: Sequence[Pair]) -> dict[str, InputError]:
    """The organ that still overlaps most others, and of those the smallest."""
    overlapping = [pair for pair in pairs if pair.overlaps]
    partners = {organ: [pair.other(organ).name for pair in overlapping if organ in pair] for organ in organs}
    organ = max(organs, key=lambda organ: (len(partners[organ]), -organ.surface.volume))
    return {organ.name: InputError(f"its mesh could not be parted from {' and '.join(partners[organ])}." + _ADVICE)}

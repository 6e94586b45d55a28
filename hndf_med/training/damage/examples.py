"""What the inspector is shown, and the right answers."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hndf_med.model.descriptors import PROBES, Patches, describe, rows
from hndf_med.registration.orientation import ORIENTATIONS
from hndf_med.training.damage.chance import Chance
from hndf_med.training.damage.harm import Damaged, cut, lump
from hndf_med.training.damage.variation import Population

_SOUND_SHARE = 5 / 16
_LUMP_SHARE = 4 / 16
_LEAK_SHARE = 0.85  # of the lumps; the rest are bitten out
_MISORIENTED_SHARE = 0.05
_FLIP_ODDS = 10  # a flip is the commonest fault of a header
_NOTICEABLE = (0.03, 0.07)  # the shares of the volume between which a change comes to count as damage

_MISORIENTATIONS = np.stack([each.matrix for each in ORIENTATIONS[1:] for _ in range(_FLIP_ODDS if each.flip else 1)])


class Examples(NamedTuple):
    """A batch of descriptors, and the answers of a `Reading`: probabilities, classes and places."""

    descriptors: Tensor
    faults: Tensor
    kinds: Tensor
    places: Tensor


def draw_examples(population: Population, count: int, rng: np.random.Generator) -> Examples:
    """Sound organs, organs with a lump more or less, and cut ones."""
    counts = [round(count * _SOUND_SHARE), round(count * _LUMP_SHARE)]
    counts.append(count - sum(counts))
    everyone, for_sound, for_lumps, for_cuts = (
        Chance(batch, int(rng.integers(2**62)), population.from_mm.device) for batch in (count, *counts)
    )
    drawn, places = population.draw(everyone)
    split = (each.split(counts) for each in (drawn.points, drawn.normals, drawn.areas))
    sound, to_lump, to_cut = map(Patches, *split)

    is_leak = for_lumps.happens(_LEAK_SHARE)
    groups = (
        (Damaged(sound, sound.areas < 0, sound.volume), for_sound.happens(0), for_sound),
        (lump(to_lump, for_lumps, is_leak=is_leak), is_leak, for_lumps),
        (cut(to_cut, population.from_mm, for_cuts), for_cuts.happens(0), for_cuts),
    )
    parts = [_examples(population, own, *group) for own, group in zip(places.split(counts), groups, strict=True)]
    return Examples(*map(torch.cat, zip(*parts, strict=True)))


def draw_sound(population: Population, count: int, rng: np.random.Generator) -> Tensor:
    """The descriptors of sound organs that lie upright."""
    chance = Chance(count, int(rng.integers(2**62)), population.from_mm.device)
    surface = population.draw(chance)[0]
    return describe(surface, chance.spread(surface.areas, PROBES), population.template)


def _examples(population: Population, places: Tensor, damaged: Damaged, is_leak: Tensor, chance: Chance) -> Examples:
    is_misoriented = chance.happens(_MISORIENTED_SHARE)
    surface = _as_scanned(damaged, population.from_mm, is_misoriented, chance)
    probes = chance.spread(surface.areas, PROBES)

    low, high = _NOTICEABLE
    change = (damaged.surface.volume / damaged.sound_volume - 1).abs()
    is_damaged = ((change - low) / (high - low)).clamp(0, 1)
    return Examples(
        descriptors=describe(surface, probes, population.template),
        faults=torch.cat([is_damaged * ~is_leak, is_damaged * is_leak, is_misoriented], dim=2)[:, 0],
        kinds=(rows(damaged.is_foreign, probes) * (1 + is_leak))[..., 0],
        places=rows(places, probes.clamp(max=places.shape[1] - 1)),
    )


def _as_scanned(damaged: Damaged, from_mm: Tensor, is_misoriented: Tensor, chance: Chance) -> Patches:
    """With the roughness of voxels, so that smoothness is no sign of damage, and at times a false header."""
    matrices = torch.from_numpy(_MISORIENTATIONS).float().to(chance.device, non_blocking=True)
    turn = from_mm @ matrices[chance.index(len(matrices))] @ torch.linalg.inv_ex(from_mm).inverse
    turn = torch.where(is_misoriented, turn, torch.eye(3, device=chance.device))

    surface = damaged.surface
    grain = chance.uniform(-0.1, 0.08).relu() + damaged.is_foreign * chance.uniform(0, 0.07)
    ripple = chance.uniform(-0.12, 0.1).relu() + damaged.is_foreign * chance.uniform(-0.15, 0.2).relu()
    ripples = chance.waves(chance.uniform(0.8, 2) * surface.spacing, channels=4)(surface.points)
    noise = grain * chance.normal(surface.points.shape[1], 4) + ripple * ripples
    points = surface.points + surface.spacing * noise[..., :1] * surface.normals
    normals = functional.normalize(surface.normals + noise[..., 1:], dim=2)
    return Patches(points @ turn, normals @ turn, surface.areas)

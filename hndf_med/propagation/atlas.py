"""An atlas: how often each label lies at each place of the template, and which lies there most often."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from hndf_med.geometry.resampling import OrganLabels, compact, label_counts, label_volumes_ml, nearest_values
from hndf_med.geometry.spaces import Array, Points
from hndf_med.geometry.volume import Volume
from hndf_med.geometry.voxels import Box, cropped
from hndf_med.io.labels import name_key
from hndf_med.propagation.carry import carry_volume, filled, on_grid
from hndf_med.propagation.organs import MappedOrgan
from hndf_med.propagation.sites import Sites

_COARSENESS_AROUND = 3  # see `carry_volume`. The flow has no fine detail away from the surface.
_NO_VOTE = -1


@dataclass(frozen=True, eq=False)
class Ballot:
    """One case's label at each site, and the names and whole volumes of its labels.

    A case has no vote on the sites that are `unseen` in it, and no label there.
    """

    labels: Array
    names: Mapping[int, str] = field(default_factory=dict)
    volumes_ml: Mapping[int, float] = field(default_factory=dict)
    unseen: Array | None = None


def cast_ballot(
    sites: Sites, organ: MappedOrgan, labels: Volume, within: OrganLabels, names: Mapping[int, str]
) -> Ballot:
    """For a case's `labels`, in its organ's coordinates, and the part of them that lies `within` the organ."""
    template = sites.template
    volumes_ml = label_volumes_ml(labels)

    def outside_organ(points: Points) -> Array:
        return nearest_values(labels, points) * ~nearest_values(organ.mask, points)

    def no_label(points: Points) -> Array:
        return np.zeros(len(points), labels.voxels.dtype)

    is_partial = organ.seen_part is not None
    is_all_within = np.isclose(sum(volumes_ml.values()), sum(within.volumes_ml.values()), rtol=1e-3)
    inside = _where_shown(within.at if within.values else no_label, organ, labels)
    outside = _where_shown(outside_organ, organ, labels)
    source = replace(organ, seen_part=None)

    found = np.zeros(sites.count, np.int64 if is_partial else labels.voxels.dtype)
    if within.values or is_partial:
        found[sites.inside] = carry_volume(inside, source, template).voxels[template.mask.voxels]
        found[sites.vertices] = inside(organ.to_patient(template.surface.vertices))
    if is_partial or not is_all_within:
        around = carry_volume(outside, source, template, region=sites.around, coarseness=_COARSENESS_AROUND)
        found[sites.outside] = around.voxels[sites.around.voxels]
    return Ballot(found.clip(0).astype(labels.voxels.dtype), names, volumes_ml, found < 0 if is_partial else None)


def _where_shown(read: Callable[[Points], Array], organ: MappedOrgan, labels: Volume) -> Callable[[Points], Array]:
    """`read`, but for tissue that was inferred. An ignored tumour hides the organ's surface, and is itself seen."""
    part = organ.seen_part
    if part is None:
        return read

    def read_shown(points: Points) -> Array:
        values = np.where(part.shows(points), read(points).astype(np.int64), _NO_VOTE)
        if part.ignored:
            is_ignored = nearest_values(part.ignored, points)
            values[is_ignored] = nearest_values(labels, points[is_ignored])
        return values

    return read_shown


@dataclass(eq=False)
class LabelCount:
    """How many cases have one label at each site, and anywhere in each vertex's column.

    Attributes:
        value: Its number in the atlas.
        name: Empty if the files gave none.
        at_sites: Cases, for each site.
        in_columns: Cases, for each vertex.
        volumes_ml: Its whole volume in each case that has it at some site.
    """

    value: int
    name: str
    at_sites: Array
    in_columns: Array
    volumes_ml: list[float] = field(default_factory=list)

    @property
    def description(self) -> str:
        return f"{self.value} ({self.name})" if self.name else str(self.value)

    @property
    def keys(self) -> set[str]:
        """What a user may call it."""
        return {str(self.value), name_key(self.name)}


class Numbering:
    """Each label's number in an atlas. Labels that have names are matched by name, since files number them freely."""

    def __init__(self) -> None:
        self._of_name: dict[str, int] = {}
        self._highest = 0

    def number(self, value: int, name: str, present: Iterable[int]) -> int:
        """For the label with this `value` in a file, which also has the values `present`."""
        number = value
        if name:
            is_taken = value in self._of_name.values()
            unused = max(self._highest, *present) + 1
            number = self._of_name.setdefault(name_key(name), unused if is_taken else value)
        self._highest = max(self._highest, number)
        return number


class Tally:
    """Ballots, counted one at a time. The tallies of several organs share their `numbering`."""

    def __init__(self, sites: Sites, numbering: Numbering | None = None) -> None:
        self.sites = sites
        self.cases = 0
        self._abstentions = np.zeros(sites.count, np.uint32)
        self._counts: dict[int, LabelCount] = {}
        self._numbering = numbering or Numbering()

    def add(self, ballot: Ballot) -> None:
        self.cases += 1
        votes_on_column: Array | bool = True
        if ballot.unseen is not None:
            self._abstentions += ballot.unseen
            votes_on_column = ~ballot.unseen[self.sites.vertices]

        present = sorted(label_counts(ballot.labels).keys() - {0})
        for value in present:
            name = ballot.names.get(value, "")
            count = self._count_for(value, "" if name == str(value) else name, [*present, *ballot.volumes_ml])
            has_it = ballot.labels == value
            count.at_sites += has_it
            count.in_columns += has_it[self.sites.columns].any(axis=1) & votes_on_column
            count.volumes_ml.append(ballot.volumes_ml.get(value, 0))

    def atlas(self) -> "Atlas":
        """Without the labels that never lie in or against the organ."""
        inside = self.sites.inside
        kept = [c for _, c in sorted(self._counts.items()) if c.in_columns.any() or c.at_sites[inside].any()]
        return Atlas(self.sites, self.cases, kept, self.cases - self._abstentions)

    def _count_for(self, value: int, name: str, present: list[int]) -> LabelCount:
        number = self._numbering.number(value, name, present)
        if number not in self._counts:
            at_sites = np.zeros(self.sites.count, np.uint32)
            in_columns = np.zeros(len(self.sites.columns), np.uint32)
            self._counts[number] = LabelCount(number, name, at_sites, in_columns)
        count = self._counts[number]
        count.name = count.name or name
        return count


@dataclass(frozen=True)
class Vote:
    """The winning label and the share of cases that gave it, throughout the template and at its vertices."""

    labels: Volume
    agreement: Volume
    vertex_labels: Array
    vertex_agreement: Array


@dataclass(frozen=True, eq=False)
class Atlas:
    """The labels of `cases` cases, on the template.

    Each share is of the `voters` at its site: the cases whose input shows that place, with the label or without.
    """

    sites: Sites
    cases: int
    labels: list[LabelCount]
    voters: Array

    def vote(self) -> Vote:
        """The arg max of the frequencies, among which is that of no label. A tie goes to the lowest number."""
        voting = slice(self.sites.outside.start)
        most = self.voters[voting].copy()
        for label in self.labels:
            most -= label.at_sites[voting]

        winners = np.zeros(voting.stop, np.int64)
        for label in self.labels:
            winners[label.at_sites[voting] > most] = label.value
            np.maximum(most, label.at_sites[voting], out=most)

        agreement = self._share(most, voting)
        inside = self.sites.inside
        vertices = self.sites.vertices
        template = self.sites.template
        return Vote(
            on_grid({template.name: filled(template.mask, compact(winners[inside]))}, template).whole(),
            on_grid({template.name: filled(template.mask, agreement[inside])}, template).whole(),
            winners[vertices],
            agreement[vertices],
        )

    def frequency(self, label: LabelCount) -> Volume:
        """The share of cases with the label at each voxel. The grid is the vote's, widened if labels lie beyond it."""
        return cropped(self.sites.volume(self._share(label.at_sites)), self._box)

    def projected_frequency(self, label: LabelCount) -> Array:
        """For each vertex, the share of cases that have the label against it, or under it to the organ's middle."""
        return self._share(label.in_columns, self.sites.vertices)

    @cached_property
    def _box(self) -> Box:
        labelled = np.zeros(self.sites.count, bool)
        for label in self.labels:
            labelled |= label.at_sites > 0
        return self.sites.box_holding(labelled)

    def _share(self, cases: Array, sites: slice = slice(None)) -> Array:
        return (cases / np.maximum(self.voters[sites], 1)).astype(np.float32)

"""A trained model, which registers patients and samples synthetic organs without writing a file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor, nn

from hndf_med.api.groups import Registrations, Samples
from hndf_med.api.patients import Landmarks, Sources, label_values, landmarks_by_organ, load_organs
from hndf_med.api.precision import fitting_mode
from hndf_med.api.results import Registration, Sample
from hndf_med.errors import InputError, refuse
from hndf_med.geometry.surface import Surface, joined
from hndf_med.io.labels import Label, as_labels
from hndf_med.model.anatomy import Anatomy
from hndf_med.model.layout import Layout
from hndf_med.model.network import OrganNetwork, layout_from_state, layout_state
from hndf_med.model.organ import OrganModel
from hndf_med.model.packing import add_buffer, under_prefix
from hndf_med.model.weights import MODEL_FORMAT, format_entry
from hndf_med.registration.organs import register_organs
from hndf_med.registration.register import Fit
from hndf_med.settings import FitSettings, Flip, Side, Space
from hndf_med.shapes.organ_labels import OrganLabels, label_words, organ_readings
from hndf_med.shapes.reading import Reading
from hndf_med.shapes.samples import SdfSamples
from hndf_med.volumetric.options import TetrahedraOptions
from hndf_med.volumetric.template import volume_template
from hndf_med.volumetric.tetrahedra import Tetrahedra

if TYPE_CHECKING:
    from hndf_med.generation.sampling import Drawn, Sampler

STRENGTH = 0.4  # how far a variation strays from its patient, by default


class Model(nn.Module):
    """A template of named organs, and the flows that deform it. Its `state_dict` is a bundle's `models/model.pt`.

    Example:
        >>> model = hndf_med.load_model("pancreas")
        >>> result = model.register("case.nii.gz")
        >>> result.status, result.surface.vertices.shape
        ('ok', (5000, 3))

    Args:
        organs: Each organ's network.
        layout: How several organs lie among each other; blank if not given, for weights to be loaded into.
        files: What it was read from: its weights, and its generator's, which are read when it first samples.
    """

    def __init__(
        self, organs: Sequence[OrganNetwork], layout: Layout | None = None, *, files: tuple[Path, ...] = ()
    ) -> None:
        super().__init__()
        self.format = nn.Buffer(format_entry("model", MODEL_FORMAT))
        self.organs = nn.ModuleList(organs)
        for name, value in layout_state(layout or Layout.blank(len(organs)) if len(organs) > 1 else None).items():
            add_buffer(self, f"layout.{name}", value)

        self.files = files
        self._as_trained: Anatomy | None = None  # before `with_vertices`, since a generator knows only those meshes
        self._sampler: Sampler | None = None

    @staticmethod
    def of(anatomy: Anatomy, files: tuple[Path, ...] = ()) -> "Model":
        return Model([OrganNetwork(part) for part in anatomy.parts], anatomy.layout, files=files)

    @property
    def anatomy(self) -> Anatomy:
        """The organs' templates, flows and priors, in the form that fitting works on."""
        parts = [cast(OrganNetwork, network).organ for network in self.organs]
        return Anatomy(parts, layout_from_state(under_prefix("layout", dict(self.named_buffers()))))

    @property
    def organ_model(self) -> OrganModel:
        """The same for a model of one organ."""
        return self.anatomy.only

    @property
    def organ_names(self) -> tuple[str, ...]:
        """The names that pick the organs from inputs that name their segments."""
        return tuple(self.anatomy.organs)

    @property
    def organ(self) -> str:
        """The name of a model's one organ."""
        return self.organ_model.organ

    @property
    def templates(self) -> dict[str, Surface]:
        """Each organ's mesh, whose triangles all its results share, in LPS millimetres."""
        return {name: organ.template_mm for name, organ in self.anatomy.organs.items()}

    @property
    def template(self) -> Surface:
        """All the organs' templates as one mesh."""
        return joined(list(self.templates.values()))

    @property
    def hash(self) -> str:
        """Text that is equal for models whose meshes correspond and are fitted alike."""
        return self.anatomy.hash

    def with_vertices(self, count: int | None) -> "Model":
        """The same model, with each template remeshed to `count` vertices."""
        anatomy = self.anatomy
        with fitting_mode():
            remeshed = anatomy.with_vertices(count)
        if remeshed is anatomy:
            return self
        model = Model.of(remeshed, self.files)
        model._as_trained = self._as_trained or anatomy
        model._sampler = self._sampler
        return model

    def tetrahedra(
        self,
        organ: str | None = None,
        *,
        element_mm: float | None = None,
        quadratic: bool = False,
        regions: Sequence[str | Path] | str | Path = (),
    ) -> Tetrahedra:
        """The template's tetrahedra, whose nodes, elements and sets every result shares under the same options.

        Args:
            organ: Which organ, if the model has several.
            element_mm: The elements' size deep inside the organ. By default, three times that of the triangles.
            quadratic: Elements of ten nodes instead of four.
            regions: Meshes or label maps that were painted on the template. Each label becomes a named set.
        """
        options = TetrahedraOptions(element_mm=element_mm, quadratic=quadratic, regions=regions)
        with fitting_mode():
            return volume_template(self.anatomy.part(organ), options)

    def forward(self, points: Tensor) -> Tensor:
        """The templates' signed distances (batch, organs, n) at points (batch, 3, n) of each one's model space."""
        rows = points.mT.flatten(0, 1)
        distances = torch.stack([organ(rows) for organ in self.organs], dim=1)
        return distances.unflatten(0, (len(points), -1)).mT

    def register(
        self,
        source: Sources,
        *,
        label: OrganLabels = (),
        ignore: Sequence[Label] | Label = (),
        side: Side | None = None,
        flip: Flip | None = None,
        input_space: Space | None = None,
        situs_inversus: bool = False,
        repair: bool = False,
        landmarks: Landmarks = None,
        fit: FitSettings = FitSettings(),
        samples: Mapping[str, SdfSamples | None] | None = None,
    ) -> Registration | Registrations:
        """Fit the template to one patient.

        Args:
            source: A mask or a closed mesh: a path, a MetaTensor, a nibabel or SimpleITK image, or a PyVista mesh. Or
                one of those for each organ, by name.
            label: The organ's label numbers, segment names or channels, which are joined; or "all". For several
                organs, those by name, as in {"spleen": 1, "pancreas": [4, 5]}.
            ignore: Labels, such as a tumour's, in and against which the surface is not the organ's own.
            side: Which of a pair of organs that share a label.
            flip: Mend a header that mirrors the patient along this axis.
            input_space: The coordinates of a mesh that does not state its own. LPS if not given.
            situs_inversus: Accept anatomy that truly is mirrored.
            repair: Follow the model's best guess where the input is suspect, in the mesh and in the mask.
            landmarks: A file of landmarks, or LPS points by the names that the model knows, to guide the fit.
            fit: How each shape is fitted.
            samples: Each organ's SDF samples, for hybrid supervision. They are drawn afresh if not given.

        Returns:
            A `Registration`. A model of several organs gives `Registrations`, with one for each organ that has a mesh.

        Raises:
            InputError: The input is unusable, or no valid mesh can be made of it.
        """
        refuse((landmarks and flip, "landmarks may lie in the mirrored or the mended space. Drop `flip=` or them."))
        reading = Reading(
            labels=label_words(label), ignore=as_labels(ignore), side=side, flip=flip, input_space=input_space
        )
        fit = replace(fit, repair=repair or fit.repair)
        with fitting_mode():
            anatomy = self.anatomy
            if not anatomy.parts[0].template.faces.any():
                raise InputError("this network holds no weights yet. Load its state, or use hndf_med.load_model.")

            readings = organ_readings(list(anatomy.organs), reading)
            labels = {organ: each.labels for organ, each in readings.items()}
            shapes, failures = load_organs(source, readings)
            fits = register_organs(
                shapes,
                anatomy,
                landmarks=landmarks_by_organ(landmarks, anatomy),
                samples={organ: each for organ, each in (samples or {}).items() if each},
                labels=None if isinstance(source, Mapping) else labels,
                situs_inversus=situs_inversus,
                settings=fit,
            )

        results = {
            organ: Registration(shapes[organ], found, fit.repair)
            for organ, found in fits.items()
            if isinstance(found, Fit)
        }
        failures |= {organ: found for organ, found in fits.items() if isinstance(found, InputError)}
        if not results:
            raise next(iter(failures.values()))
        if len(anatomy.parts) == 1:
            return results[self.organ]
        return Registrations(results, failures, label_values(self.organ_names, readings))

    def sample(
        self,
        seed: int = 0,
        *,
        number: int = 0,
        volume_ml: float | None = None,
        like: Registration | Registrations | None = None,
        strength: float = STRENGTH,
    ) -> Sample | Samples:
        """Make the synthetic organ, or organs, that `generate` writes as sample `number` for this seed.

        Args:
            seed: Another seed gives other organs.
            number: Which of the seed's samples.
            volume_ml: Give the organ this volume, and a shape that is typical of it.
            like: A registered patient, to make a variation of.
            strength: How far the variation strays, from 0 (the patient) to 1 (anyone).
        """
        refuse(
            (seed < 0 or number < 0, "`seed=` and the sample's number cannot be negative."),
            (not 0 <= strength <= 1, "`strength=` is from 0 to 1."),
        )
        start = None if like is None else _sound_fits(like)
        with fitting_mode():
            drawn = self.sampler.draw(self.anatomy, seed, number, volume_ml=volume_ml, like=start, strength=strength)
        return self._samples(drawn)

    def morph(
        self, start: Registration | Registrations, end: Registration | Registrations, share: float
    ) -> Sample | Samples:
        """What lies `share` of the way from one registered patient (0) to another (1)."""
        refuse((not 0 <= share <= 1, "a morph's share is from 0 to 1."))
        with fitting_mode():
            return self._samples(self.sampler.morph(self.anatomy, _sound_fits(start), _sound_fits(end), share))

    @property
    def sampler(self) -> "Sampler":
        """The generator, bound to this model. Reading it imports MONAI, which registration does without."""
        from hndf_med.generation.sampling import load_sampler

        if self._sampler is None:
            if len(self.files) < 2:
                raise InputError("this model has no generator. Open one that has with hndf_med.load_model.")
            with fitting_mode():
                self._sampler = load_sampler(self.files[1], self._as_trained or self.anatomy)
        return self._sampler

    @sampler.setter
    def sampler(self, sampler: "Sampler") -> None:
        self._sampler = sampler

    def _samples(self, drawn: Mapping[str, "Drawn"]) -> Sample | Samples:
        samples = {organ: Sample(*each) for organ, each in drawn.items()}
        return samples[self.organ] if len(self.organs) == 1 else Samples(samples, label_values(self.organ_names, {}))


def _sound_fits(patient: Registration | Registrations) -> dict[str, Fit]:
    """A doubtful fit is refused, since every shape made from it would be as doubtful."""
    if patient.warnings:
        raise InputError(f"{'; '.join(patient.warnings)}. Start from a sound case.")
    return {organ: result.fit for organ, result in Registrations.of(patient).items()}

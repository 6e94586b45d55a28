"""A trained model, which registers patients and samples synthetic organs without writing a file."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import torch
from torch import Tensor, nn

from hndf_med.api.results import Registration, Sample
from hndf_med.errors import InputError, refuse
from hndf_med.geometry.spaces import Points
from hndf_med.geometry.surface import Surface
from hndf_med.io.labels import Label, as_labels
from hndf_med.io.markups import read_landmarks
from hndf_med.model.network import OrganNetwork
from hndf_med.model.organ import OrganModel
from hndf_med.model.weights import MODEL_FORMAT, format_entry, load_organ_model, weight_files
from hndf_med.registration.register import register_shape
from hndf_med.settings import FitSettings, Flip, Side, Space
from hndf_med.shapes.load import Source, load_shape
from hndf_med.shapes.reading import Reading
from hndf_med.shapes.samples import SdfSamples
from hndf_med.threads import one_thread_each

if TYPE_CHECKING:
    from hndf_med.generation.latent import Latent
    from hndf_med.generation.sampling import Sampler

STRENGTH = 0.4  # how far a variation strays from its patient, by default


def load_model(model: str | Path, device: str = "cpu") -> "Model":
    """Open a model.

    Args:
        model: pancreas, liver, a trained model's folder, or a file of weights.
        device: Where torch works, such as cuda. The fused kernels are for the CPU, which may well be quicker.
    """
    with torch.inference_mode(False):  # tensors made in that mode could take no part in a fit
        organ = load_organ_model(model, device)
        return Model([OrganNetwork(organ)], files=weight_files(model))


def open_model(model: "str | Path | Model", device: str = "cpu") -> "Model":
    """`load_model`, unless the model is open already."""
    return model if isinstance(model, Model) else load_model(model, device)


class Model(nn.Module):
    """A template of named organs, and the flows that deform it. Its `state_dict` is a bundle's `models/model.pt`.

    Example:
        >>> model = hndf_med.load_model("pancreas")
        >>> result = model.register("case.nii.gz")
        >>> result.status, result.surface.vertices.shape
        ('ok', (5000, 3))

    Args:
        organs: Each organ's network. The present format holds one.
        files: The weights that it came from, and its generator's, which are read when the first organ is sampled.
    """

    def __init__(self, organs: Sequence[OrganNetwork], *, files: tuple[Path, ...] = ()) -> None:
        super().__init__()
        refuse((len(organs) != 1, f"a model has one organ, not {len(organs)}."))
        self.format = nn.Buffer(format_entry("model", MODEL_FORMAT))
        self.organs = nn.ModuleList(organs)
        self.files = files
        self._as_trained: OrganModel | None = None  # before `with_vertices`, since a generator knows only that mesh
        self._sampler: Sampler | None = None

    @property
    def organ_model(self) -> OrganModel:
        """The organ's template, flow and prior, in model space."""
        return cast(OrganNetwork, self.organs[0]).organ

    @property
    def organ(self) -> str:
        """The name that picks the organ from inputs that name their segments."""
        return self.organ_model.organ

    @property
    def template(self) -> Surface:
        """The mesh whose triangles all results share, in LPS millimetres."""
        return self.organ_model.template_mm

    @property
    def hash(self) -> str:
        """Equal for models whose meshes correspond and are fitted alike."""
        return self.organ_model.hash

    def with_vertices(self, count: int | None) -> "Model":
        """The same model with another mesh of the same template."""
        remeshed = self.organ_model.with_vertices(count)
        if remeshed is self.organ_model:
            return self
        model = Model([OrganNetwork(remeshed)], files=self.files)
        model._as_trained = self._as_trained or self.organ_model
        model._sampler = self._sampler
        return model

    def forward(self, points: Tensor) -> Tensor:
        """The template's signed distances (batch, organs, n) at points (batch, 3, n) of model space."""
        rows = points.mT.flatten(0, 1)
        distances = torch.stack([organ(rows) for organ in self.organs], dim=1)
        return distances.unflatten(0, (len(points), -1)).mT

    def register(
        self,
        source: Source,
        *,
        label: Sequence[Label] | Label = (),
        side: Side | None = None,
        flip: Flip | None = None,
        input_space: Space | None = None,
        situs_inversus: bool = False,
        landmarks: Mapping[str, Points] | str | Path | None = None,
        fit: FitSettings = FitSettings(),
        samples: SdfSamples | None = None,
    ) -> Registration:
        """Fit the template to one patient.

        Args:
            source: A mask or a closed mesh: a path, a MetaTensor, a nibabel or SimpleITK image, or a PyVista mesh.
            label: The organ's label numbers, segment names or channels, which are joined; or "all".
            side: Which of a pair of organs that share a label.
            flip: Mend a header that mirrors the patient along this axis.
            input_space: The coordinates of a mesh that does not state its own. LPS if not given.
            situs_inversus: Accept anatomy that truly is mirrored.
            landmarks: A file of landmarks, or LPS points by the names that the model knows, to guide the fit.
            fit: How the shape is fitted.
            samples: The shape's SDF samples, for hybrid supervision. They are drawn afresh if not given.

        Raises:
            InputError: The input is unusable, or no valid mesh can be made of it.
        """
        refuse((landmarks and flip, "landmarks may lie in the mirrored or the mended space. Drop `flip=` or them."))
        if not self.organ_model.template.faces.any():
            raise InputError("this network holds no weights yet. Load its state, or use hndf_med.load_model.")
        reading = Reading(labels=as_labels(label), organ=self.organ, side=side, flip=flip, input_space=input_space)
        points = _landmark_points(landmarks)
        with _fitting_mode():
            shape = load_shape(source, reading)
            found = register_shape(
                shape, self.organ_model, landmarks=points, situs_inversus=situs_inversus, settings=fit, samples=samples
            )
        return Registration(shape, found)

    def sample(
        self,
        seed: int = 0,
        *,
        number: int = 0,
        volume_ml: float | None = None,
        like: Registration | None = None,
        strength: float = STRENGTH,
    ) -> Sample:
        """Make one synthetic organ: the one that `generate` writes as sample `number` for this seed.

        Args:
            seed: Another seed gives other organs.
            number: Which of the seed's organs.
            volume_ml: Give the organ this volume, and a shape that is typical of it.
            like: A registered patient, to make a variation of.
            strength: How far the variation strays, from 0 (the patient) to 1 (anyone).
        """
        refuse(
            (seed < 0 or number < 0, "`seed=` and the sample's number cannot be negative."),
            (not 0 <= strength <= 1, "`strength=` is from 0 to 1."),
        )
        with _fitting_mode():
            start = self._latent(like) if like else None
            drawn = self.sampler.draw(
                self.organ_model, seed, number, volume_ml=volume_ml, like=start, strength=strength
            )
        return Sample(*drawn)

    def morph(self, start: Registration, end: Registration, share: float) -> Sample:
        """The organ that lies `share` of the way from one registered patient (0) to another (1)."""
        refuse((not 0 <= share <= 1, "a morph's share is from 0 to 1."))
        with _fitting_mode():
            between = self._latent(start).toward(self._latent(end), share)
            return Sample(*self.sampler.realise(between, self.organ_model))

    @property
    def sampler(self) -> "Sampler":
        """The generator, bound to this model. Reading it imports MONAI, which registration does without."""
        from hndf_med.generation.sampling import load_sampler

        if self._sampler is None:
            if not self.files:
                raise InputError("this model was opened without its generator. Open it with hndf_med.load_model.")
            self._sampler = load_sampler(self.files[1], self._as_trained or self.organ_model)
        return self._sampler

    @sampler.setter
    def sampler(self, sampler: "Sampler") -> None:
        self._sampler = sampler

    def _latent(self, patient: Registration) -> "Latent":
        """A doubtful fit is refused, since every shape made from it would be as doubtful."""
        if patient.warnings:
            raise InputError(f"{patient.shape.name}: {'; '.join(patient.warnings)}. Start from a sound case.")
        return self.sampler.latent_of(patient.warp, patient.surface)


@contextmanager
def _fitting_mode() -> Iterator[None]:
    """A fit needs gradients in full precision, though it is often called from a network's inference loop."""
    with one_thread_each(), torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
        yield


def _landmark_points(landmarks: Mapping[str, Points] | str | Path | None) -> dict[str, Points]:
    if isinstance(landmarks, str | Path):
        return read_landmarks(Path(landmarks))
    return {name: np.reshape(points, (-1, 3)).astype(float) for name, points in (landmarks or {}).items()}

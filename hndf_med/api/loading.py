"""Opening a model by its name or its path, or making one of a single shape."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from hndf_med.api.model import Model
from hndf_med.api.precision import fitting_mode
from hndf_med.errors import InputError, refuse
from hndf_med.io.cases import SUFFIXES
from hndf_med.io.labels import ALL
from hndf_med.model.anatomy import Anatomy
from hndf_med.model.devices import find_device
from hndf_med.model.weights import load_anatomy, weight_files
from hndf_med.settings import Side, Space
from hndf_med.shapes.load import Source, load_shape
from hndf_med.shapes.organ_labels import OrganLabels, label_words, named_labels
from hndf_med.shapes.reading import Reading
from hndf_med.shapes.shape import Shape


def load_model(
    model: Source,
    device: str = "cpu",
    *,
    vertices: int | None = None,
    label: OrganLabels = (),
    side: Side | None = None,
    input_space: Space | None = None,
) -> Model:
    """Open a model, or make one whose template is a given mask or mesh.

    Args:
        model: A shipped model's name, such as pancreas or abdomen, a trained model's folder, or a file of weights. Or
            any mask or closed mesh that `Model.register` takes.
        device: Where torch works, such as cuda. The fused kernels are for the CPU, which may well be quicker.
        vertices: Remesh the template to this many vertices. A mesh otherwise keeps its own.
        label, side, input_space: How to read a mask or a mesh, as in `Model.register`.
    """
    with fitting_mode():
        if isinstance(model, str | Path) and not str(model).lower().endswith(SUFFIXES):
            return Model.of(load_anatomy(model, device), weight_files(model)).with_vertices(vertices)

        from hndf_med.training.from_shape import model_from_shape

        reading = _one_organ(Reading(labels=label_words(label), side=side, input_space=input_space))
        organ = model_from_shape(_template_shape(model, reading), organ=reading.organ or "organ", vertices=vertices)
        files = (Path(model),) if isinstance(model, str | Path) else ()
        return Model.of(Anatomy([organ]).on(find_device(device)), files)


def open_model(model: str | Path | Model, device: str = "cpu", *, vertices: int | None = None, **reading: Any) -> Model:
    """`load_model`, unless the model is open already."""
    if isinstance(model, Model):
        return model.with_vertices(vertices)
    return load_model(model, device, vertices=vertices, **reading)


def _one_organ(reading: Reading) -> Reading:
    """The reading with its organ's name, if the labels give one."""
    if named := named_labels(reading.labels):
        refuse((len(named) > 1, "a mask or a mesh is the template of one organ. Name one, or train on several."))
        [(organ, labels)] = named.items()
        return replace(reading, labels=labels, organ=organ)

    is_name = len(reading.labels) == 1 and not reading.labels[0].isdecimal() and reading.labels[0] != ALL
    return replace(reading, organ=reading.labels[0]) if is_name else reading


def _template_shape(source: Source, reading: Reading) -> Shape:
    """An atlas is often one organ alone, which needs neither the labels nor the side that choose it in the cases."""
    with suppress(InputError):
        alone = load_shape(source, Reading(input_space=reading.input_space))
        if not alone.warnings:
            return alone
    return load_shape(source, reading)

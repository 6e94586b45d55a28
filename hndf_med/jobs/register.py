"""The `register` command."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hndf_med.jobs.options import Inputs, Labels, MeshFormat, ModelOption, Split
from hndf_med.jobs.results import BatchResult
from hndf_med.settings import FitSettings, Flip, Side, Space
from hndf_med.volumetric.options import TetrahedraFormat


def register(
    inputs: Inputs,
    *,
    model: ModelOption,
    out: str | Path,
    label: Labels = (),
    ignore: Labels = (),
    split: Split = "all",
    side: Side | None = None,
    flip: Flip | None = None,
    input_space: Space | None = None,
    situs_inversus: bool = False,
    repair: bool = False,
    landmarks: str | Path | None = None,
    vertices: int | None = None,
    format: MeshFormat = "vtp",
    space: Space = "LPS",
    masks: bool = False,
    fields: bool = False,
    particles: bool = False,
    implicit: bool = False,
    tetrahedra: Sequence[TetrahedraFormat] | TetrahedraFormat = (),
    element_mm: float | None = None,
    quadratic: bool = False,
    regions: Inputs = (),
    labels_from: str | Path | None = None,
    images_from: str | Path | None = None,
    report: bool = False,
    device: str = "cpu",
    overwrite: bool = False,
    fit: FitSettings = FitSettings(),
) -> BatchResult:
    """Fit a model's template to each case, giving meshes in correspondence.

    Writes OUT/meshes/CASE.vtp, or OUT/meshes/CASE/ORGAN.vtp for several organs, and OUT/summary.csv. A second run does
    only the cases that are missing or stale.

    Args:
        inputs: Masks, closed meshes, folders of either, preprocessed folders, or Decathlon manifests.
        model: pancreas, liver, abdomen or one of its organs, a trained model's folder, or any mask or closed mesh.
        out: The output folder.
        label: The organ's label numbers or segment names, which are joined; or all. For several organs, as in spleen=1
            pancreas=4+5.
        ignore: Labels, such as a tumour's, in and against which the surface is not the organ's own, and is not fitted.
        split: Which of a manifest's lists to take.
        side: Which of a pair of organs that share a label.
        flip: Mend a header that mirrors the patient along this axis.
        input_space: The coordinates of meshes that do not state their own. LPS if not given; ITK-SNAP writes RAS.
        situs_inversus: Accept anatomy that truly is mirrored.
        repair: Follow the model's best guess where the input is suspect, in the meshes and in the masks.
        landmarks: Landmarks to guide the fit: a folder of CASE.mrk.json or CASE.csv, or one file for one case.
        vertices: Remesh the template to this many vertices.
        format: The meshes' file format. STL loses the correspondence.
        space: The meshes' coordinates.
        masks: Also write each fitted organ as a mask on its input's grid.
        fields: Also write ITK displacement fields, both ways.
        particles: Also write ShapeWorks particles and a project.
        implicit: Also write the implicit reconstruction, by marching cubes.
        tetrahedra: Also write tetrahedra with one numbering, in any of these formats: vtu, inp, feb.
        element_mm: The tetrahedra's size deep inside the organ.
        quadratic: Give them ten nodes instead of four.
        regions: Meshes or label maps that were painted on the template. Each label becomes a named set in them.
        labels_from: A folder of label maps named as the cases are, to sample onto the tetrahedra.
        images_from: The same for images, such as CT scans.
        report: Also write report.html.
        device: Where torch works, such as cuda. The fused kernels are for the CPU, which may well be quicker.
        overwrite: Replace files that register did not write, and drop cases made with another model.
        fit: How each shape is fitted.
    """
    from hndf_med.api.groups import Registrations
    from hndf_med.api.loading import open_model
    from hndf_med.api.results import Registration
    from hndf_med.io.cases import Case
    from hndf_med.io.discovery import find_cases
    from hndf_med.io.labels import as_labels
    from hndf_med.jobs.register_cases import Landmarks, Method, Outputs, register_cases
    from hndf_med.jobs.tetrahedra_files import TetrahedraRequest
    from hndf_med.shapes.organ_labels import label_names, label_words, organ_readings
    from hndf_med.shapes.reading import Reading

    loaded = open_model(model, device, vertices=vertices, label=label, side=side, input_space=input_space)
    reading = Reading(
        labels=label_words(label), ignore=as_labels(ignore), side=side, flip=flip, input_space=input_space
    )
    names = label_names(organ_readings(loaded.organ_names, reading))
    cases = find_cases(inputs, labels=names, split=split, out=out)

    fit = replace(fit, repair=repair or fit.repair)

    def register_case(case: Case, points: Landmarks) -> Registration | Registrations:
        return loaded.register(
            case,
            label=label,
            ignore=ignore,
            side=side,
            flip=flip,
            input_space=input_space,
            situs_inversus=situs_inversus,
            landmarks=points,
            fit=fit,
        )

    method = Method(loaded, register_case, reading, fit, situs_inversus)
    volume = TetrahedraRequest(tetrahedra, element_mm, quadratic, regions, labels_from, images_from)
    outputs = Outputs(format, space, masks, fields, particles, implicit, report, volume)
    return register_cases(cases, method, Path(out), outputs, landmarks=landmarks, overwrite=overwrite)

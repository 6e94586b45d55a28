"""Draw the manual's pictures into docs/pictures. Needs Chromium and CalculiX on PATH.

    python benchmarks/pictures.py DATA [--only NAME...] [--work DIR]

Most pictures show what their page's own example makes. DATA holds the public masks for the two that show patients:
`pancreas_ct/test`, and BTCV as `abdomen/train`. With `--work`, the examples' results are kept for the next run.
"""

import argparse
import contextlib
import io
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel
import numpy as np
import pyvista
from examples import DOCS, read_page, run_example
from matplotlib import colormaps
from matplotlib.colors import to_rgb, to_rgba_array
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont
from playwright.sync_api import sync_playwright

import hndf_med
from hndf_med.geometry.render import LIGHT, ORGAN_COLOUR, camera, project, render
from hndf_med.geometry.spaces import Array, apply_affine, unit
from hndf_med.geometry.surface import Surface, joined
from hndf_med.geometry.volume import Volume
from hndf_med.io.masks import read_volume

WIDTH = 1200  # of every picture, in pixels
OVERSAMPLING = 2
TITLE_HEIGHT = 40
MOST_BYTES = 150_000
FRONT = (0.2, -1, 0.25)  # in LPS; a little from above and from the side, so that voxels show three faces

GREY = "#c9c9c9"
BLUE = "#5f9fd0"
YELLOW = "#efcb62"
RED = "#d9604c"
ORGAN_COLOURS = {
    "spleen": "#9d7bc4",
    "kidney_right": BLUE,
    "kidney_left": BLUE,
    "gallbladder": "#5fb571",
    "liver": "#c4705a",
    "stomach": "#efb3ae",
    "pancreas": YELLOW,
}

Cell = tuple[str, Image.Image]  # a title, and the view under it


def overview(data: Path) -> Image.Image:
    model = hndf_med.load_model("pancreas")
    results = [model.register(path) for path in sorted((data / "pancreas_ct/test").iterdir())[1:4]]

    masks = [(f"Mask {k}", view(*blocks(result.shape.mask, [GREY]), 160)) for k, result in enumerate(results, 1)]
    meshes = [(f"Mesh {k}", chequered(result.surface, model.template, 160)) for k, result in enumerate(results, 1)]
    blank = ("", Image.new("RGB", (1, 1), "white"))
    return sheet([[blank, *masks], [("Template", chequered(model.template, model.template, 160)), *meshes]])


def report(data: Path) -> Image.Image:
    example("register")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_context(offline=True, viewport={"width": WIDTH, "height": 1030}).new_page()
        page.goto(Path("registered/report.html").resolve().as_uri())
        page.get_by_role("button", name="Middle").click()
        page.wait_for_selector("[aria-busy=true]", state="detached")
        page.evaluate("scrollTo(0, 0)")
        return Image.open(io.BytesIO(page.screenshot()))


def study(data: Path) -> Image.Image:
    example("study")
    figure = Image.open("study/figures/groups.png")
    figure.thumbnail((WIDTH, 700), Image.Resampling.LANCZOS)
    return figure


def training(data: Path) -> Image.Image:
    example("training")
    paths = sorted(Path("cohort/masks").iterdir())[:4]
    masks = [("A training mask", view(*blocks(read_volume(path), [GREY]), 150)) for path in paths]
    return sheet([[*masks, ("The learned template", view(hndf_med.load_model("spleen_model").template, None, 150))]])


def generation(data: Path) -> Image.Image:
    rows = []
    for organ, span_mm in (("pancreas", 190), ("liver", 290)):
        model = hndf_med.load_model(organ)
        samples = [model.sample(number=number).surface for number in range(5)]
        colour = to_rgb(ORGAN_COLOURS[organ])
        rows.append([(f"{each.volume / 1000:,.0f} mL", view(each, colour, span_mm)) for each in samples])
    return sheet(rows)


def transfer(data: Path) -> Image.Image:
    example("transfer")
    files = [("Painted on the template", Path("parts.nii.gz"))]
    files += [("Carried to a patient", path) for path in sorted(Path("parts").glob("*.nii.gz"))]
    return sheet([[(title, view(*blocks(read_volume(path), [BLUE, YELLOW, RED]), 180)) for title, path in files]])


def quality(data: Path) -> Image.Image:
    example("quality")
    folder = hndf_med.RegisteredFolder("checked")
    titles = {"gap": "A gap", "no_head": "A lost head", "leak": "A leak"}
    colours = to_rgba_array([BLUE, ORGAN_COLOUR])[:, :3]

    masks = [(title, view(*blocks(read_volume(f"masks/{case}.nii.gz"), [GREY]), 180)) for case, title in titles.items()]
    meshes = [("", view(folder.surface(case), colours[folder.seen(case).astype(int)], 180)) for case in titles]
    return sheet([masks, meshes])


def simulation(data: Path) -> Image.Image:
    example("simulation")
    model = hndf_med.load_model("pancreas", vertices=500)
    meshes = [model.sample(number=number).tetrahedra(regions=["painted.vtp"]).to_pyvista() for number in range(2)]
    cells = [(f"Case {k}: head held, tail pushed", cut_open(mesh)) for k, mesh in enumerate(meshes, 1)]
    return sheet([[*cells, ("The force in every case", Image.open("forces.png"))]])


def monai(data: Path) -> Image.Image:
    example("monai")
    image = nibabel.load("scan.nii.gz").get_fdata()
    mask = nibabel.load("mask.nii.gz").get_fdata()
    level = mask.sum(axis=(0, 1)).argmax()

    def axial(voxels: Array) -> Image.Image:
        grey = np.uint8(255 * np.clip(0.2 + 0.6 * voxels[::-1, ::-1, level].T, 0, 1))
        return Image.fromarray(grey[12:-12]).resize((800, 600), Image.Resampling.NEAREST)

    mesh = chequered(hndf_med.read_mesh("pancreas.vtp"), hndf_med.load_model("pancreas").template, 180)
    return sheet([[("The scan", axial(image)), ("The network's mask", axial(mask)), ("The mesh from Registerd", mesh)]])


def abdomen(data: Path) -> Image.Image:
    model = hndf_med.load_model("abdomen")
    labels = {organ: number for number, organ in enumerate(model.organ_names, 1)}
    patient = model.register(min((data / "abdomen/train").iterdir()), label=labels)
    abdomens = [("A registered patient", patient), *(("Generated", model.sample(number=k)) for k in range(3))]

    def together(organs: Mapping[str, hndf_med.Registration | hndf_med.Sample], viewer: Sequence[float]) -> Image.Image:
        surfaces = [result.surface for result in organs.values()]
        colours = to_rgba_array([ORGAN_COLOURS[organ] for organ in organs])[:, :3]
        return view(joined(surfaces), colours.repeat([len(each.vertices) for each in surfaces], axis=0), 340, viewer)

    fronts = [(title, together(organs, (0, -1, -0.2))) for title, organs in abdomens]
    return sheet([fronts, [("", together(organs, (0, 1, -0.2))) for _, organs in abdomens]])


def example(page: str) -> None:
    """Run a page's example in the current folder, unless it has been run there."""
    if not Path("done").exists():
        run_example(read_page(page))
        Path("done").touch()


def view(
    surface: Surface, colours: Array | Sequence[float] | None, span_mm: float, viewer: Sequence[float] = FRONT
) -> Image.Image:
    return Image.fromarray(render(surface, [viewer], size=800, span_mm=span_mm, colours=colours)[0])


def chequered(surface: Surface, template: Surface, span_mm: float) -> Image.Image:
    """Painted by where each place lies on the template, so that a square marks the same anatomy on every mesh."""
    seen = project(surface, camera(FRONT), height=800, width=800, pixel_mm=span_mm / 800)
    places = seen.interpolate(template.vertices - template.vertices.min(axis=0)) / np.ptp(template.vertices[:, 0])
    squares = np.floor(10 * places[:, ::2])
    colours = colormaps["Spectral_r"]((squares[:, 0] + 0.5) / 10)[:, :3] * (1 - 0.25 * (squares.sum(1)[:, None] % 2))

    normals = unit(seen.interpolate(surface.outward_normals @ camera(FRONT).T))
    pixels = np.full((800, 800, 3), 255, np.uint8)
    pixels[seen.covered] = 255 * colours * (0.5 + 0.5 * np.maximum(normals @ LIGHT, 0)[:, None])
    return Image.fromarray(pixels)


def blocks(mask: Volume, colours: Sequence[str]) -> tuple[Surface, Array]:
    """The skin of a label map's voxels, and its colours: one for each label."""
    grid = pyvista.ImageData(dimensions=np.add(mask.voxels.shape, 1), origin=(-0.5, -0.5, -0.5))
    grid["label"] = mask.voxels.ravel(order="F").astype(int)
    skin = grid.threshold(0.5).extract_surface(algorithm=None).triangulate()
    return faceted(apply_affine(mask.affine, skin.points)[skin.regular_faces], skin["label"] - 1, colours)


def cut_open(mesh: pyvista.UnstructuredGrid) -> Image.Image:
    """The tetrahedra with their edges drawn, and with the lower front of the pancreas's head cut away."""
    x, y, z = mesh.cell_centers().points.T
    in_head = x < x.min() + 45
    is_cut = in_head & (y < np.quantile(y[in_head], 0.6)) & (z < np.median(z[in_head]))
    skin = mesh.extract_cells(~is_cut).extract_surface(algorithm=None)
    parts = skin.cell_data["head_surface"] + 2 * skin.cell_data["tail_surface"]
    surface, colours = faceted(skin.points[skin.regular_faces], parts, [ORGAN_COLOUR, BLUE, RED])

    pixels = np.array(view(surface, colours, 170))
    seen = project(surface, camera(FRONT), height=800, width=800, pixel_mm=170 / 800)
    pixels[seen.covered] = pixels[seen.covered] * np.where(seen.barycentric.min(axis=1) < 0.04, 0.6, 1)[:, None]
    return Image.fromarray(pixels)


def faceted(corners: Array, kinds: Array, colours: Sequence[object]) -> tuple[Surface, Array]:
    """Triangles that share no vertex, so that each is flat and has its kind's colour."""
    surface = Surface(corners.reshape(-1, 3).astype(float), np.arange(corners.size // 3).reshape(-1, 3))
    return surface, to_rgba_array(colours)[kinds, :3].repeat(3, axis=0)


def sheet(rows: Sequence[Sequence[Cell]]) -> Image.Image:
    """The views in a table. Each row is as tall as what its views show."""
    cell_width = OVERSAMPLING * WIDTH // len(rows[0])
    title_height = OVERSAMPLING * TITLE_HEIGHT
    font = ImageFont.truetype(findfont("DejaVu Sans"), OVERSAMPLING * 17)

    strips = []
    for row in rows:
        views = [trimmed(picture, int(0.96 * cell_width)) for _, picture in row]
        height = max(each.height for each in views) + title_height // 4
        strip = Image.new("RGB", (OVERSAMPLING * WIDTH, title_height + height), "white")
        for column, ((title, _), each) in enumerate(zip(row, views, strict=True)):
            middle = int((column + 0.5) * cell_width)
            strip.paste(each, (middle - each.width // 2, title_height + (height - each.height) // 2))
            ImageDraw.Draw(strip).text((middle, title_height / 2), title, "#333333", font, anchor="mm")
        strips.append(np.array(strip))
    return Image.fromarray(np.vstack(strips)).reduce(OVERSAMPLING)


def trimmed(picture: Image.Image, width: int) -> Image.Image:
    """At that width, and without the white above and below it."""
    scaled = picture.convert("RGB").resize((width, width * picture.height // picture.width), Image.Resampling.LANCZOS)
    drawn = np.flatnonzero((np.array(scaled) < 255).any(axis=(1, 2)))
    return scaled.crop((0, drawn[0], width, drawn[-1] + 1) if len(drawn) else (0, 0, 1, 1))


def save(picture: Image.Image, path: Path) -> None:
    """With as many colours as keep the file small."""
    for colours in (256, 192, 128, 96, 64):
        reduced = picture.convert("RGB").quantize(colours, Image.Quantize.MAXCOVERAGE, 2, dither=Image.Dither.NONE)
        reduced.save(path, optimize=True)
        if path.stat().st_size < MOST_BYTES:
            return
    raise SystemExit(f"{path} is too large. Draw it smaller.")


def main() -> None:
    drawings = (overview, report, study, training, generation, transfer, quality, simulation, monai, abdomen)
    pictures = {draw.__name__: draw for draw in drawings}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=pictures, default=list(pictures))
    parser.add_argument("--work", type=Path)
    args = parser.parse_args()

    data = args.data.resolve()
    with TemporaryDirectory() as scratch:
        for name in args.only:
            folder = Path(args.work or scratch, name)
            folder.mkdir(parents=True, exist_ok=True)
            with contextlib.chdir(folder):
                save(pictures[name](data), DOCS / "pictures" / f"{name}.png")


if __name__ == "__main__":
    main()

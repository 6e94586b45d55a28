"""Draw the README's abdomens: one registered patient beside generated ones, from the front and from behind.

python benchmarks/abdomen_picture.py MASK docs/pictures/abdomen.png

The mask is labelled as TotalSegmentator labels these organs, which is 1 to 7 in the model's order.
"""

import sys
from collections.abc import Mapping

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont

import hndf_med
from hndf_med.geometry.render import render
from hndf_med.geometry.spaces import Array
from hndf_med.geometry.surface import Surface, joined

COLOURS = {
    "spleen": "#9d7bc4",
    "kidney_right": "#5f9fd0",
    "kidney_left": "#5f9fd0",
    "gallbladder": "#5fb571",
    "liver": "#c4705a",
    "stomach": "#efb3ae",
    "pancreas": "#efcb62",
}
SAMPLES = 3
VIEWERS = ((0, -1, -0.2), (0, 1, -0.2))  # in LPS, and a little from below
SPAN_MM = 320
SIZE = 320
OVERSAMPLING = 2
TITLE_HEIGHT = 36


def column(organs: Mapping[str, Surface]) -> Array:
    colours = np.concatenate([np.tile(to_rgb(COLOURS[name]), (len(each.vertices), 1)) for name, each in organs.items()])
    views = render(joined(list(organs.values())), VIEWERS, size=OVERSAMPLING * SIZE, span_mm=SPAN_MM, colours=colours)
    return np.vstack(list(views[:, len(views[0]) // 12 : -len(views[0]) // 12]))


def main(mask: str, picture: str) -> None:
    model = hndf_med.load_model("abdomen")
    patient = model.register(mask, label={organ: number for number, organ in enumerate(model.organ_names, 1)})
    abdomens = [patient, *(model.sample(number=number) for number in range(SAMPLES))]
    columns = [column({organ: result.surface for organ, result in each.items()}) for each in abdomens]

    views = Image.fromarray(np.hstack(columns)).reduce(OVERSAMPLING)
    sheet = Image.new("RGB", (views.width, views.height + TITLE_HEIGHT), "white")
    sheet.paste(views, (0, TITLE_HEIGHT))

    font = ImageFont.truetype(findfont("DejaVu Sans"), 18)
    for number, title in enumerate(["A registered patient", *["Generated"] * SAMPLES]):
        ImageDraw.Draw(sheet).text(((number + 0.5) * SIZE, TITLE_HEIGHT / 2), title, "#333333", font, anchor="mm")
    sheet.quantize(160, Image.Quantize.MAXCOVERAGE, kmeans=3, dither=Image.Dither.NONE).save(picture, optimize=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

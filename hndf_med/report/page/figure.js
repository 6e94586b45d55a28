// A 3D view as a PNG for a paper, as wide and as fine as those of report/figures. Lengths are CSS pixels, 96 an inch.

const FIGURE_WIDTH_PX = (180 / 25.4) * 96; // both columns of a journal's page
const FIGURE_DENSITY = 300 / 96;
const FIGURE_INK = "#1a1a1a";
const VIEW_HEIGHT_PX = [200, 460]; // the least and the most
const LINE_PX = 17;
const COLOUR_BAR_PX = { width: 234, height: 11 };
const SWATCH_PX = 18;
const OVERSAMPLING = 2;

// A canvas states no resolution. This is the PNG chunk for 11,812 pixels a metre, the first whole number above 300 an
// inch: its length, "pHYs", the resolution across and down, the unit, and its checksum.
const RESOLUTION_CHUNK = [0, 0, 0, 9, 112, 72, 89, 115, 0, 0, 46, 36, 0, 0, 46, 36, 1, 42, 225, 153, 9];
const PNG_HEADER_BYTES = 33;

/** Download `views`, side by side as `camera` sees them, between `title` and `legend`. */
async function saveFigure({ title, views, camera, legend }) {
  const canvas = drawFigure({ title, views, camera, legend });
  const png = await new Promise((resolve) => canvas.toBlob(resolve));
  const parts = [png.slice(0, PNG_HEADER_BYTES), new Uint8Array(RESOLUTION_CHUNK), png.slice(PNG_HEADER_BYTES)];

  const href = URL.createObjectURL(new Blob(parts, { type: "image/png" }));
  const name = (title.match(/[\p{L}\p{N}]+/gu) ?? ["view"]).join("_").slice(0, 60);
  html("a", { href, download: `${name}.png` }).click();
}

function drawFigure({ title, views, camera, legend }) {
  const canvas = html("canvas");
  const pen = canvas.getContext("2d");
  const titleLines = wrappedLines(pen, title);
  const legendLines = wrappedLines(pen, legend.text ?? "");
  const keys = legend.keys ?? [];

  const [acrossMm, upMm] = camera.extentMm;
  const width = FIGURE_WIDTH_PX / views.length;
  const height = clamp(((width - LETTERING_ROOM_PX[0]) * upMm) / acrossMm + LETTERING_ROOM_PX[1], ...VIEW_HEIGHT_PX);
  const lines = titleLines.length + (legend.ramp ? 2 : 0) + legendLines.length + keys.length;

  canvas.width = Math.round(FIGURE_DENSITY * FIGURE_WIDTH_PX);
  canvas.height = Math.round(FIGURE_DENSITY * (height + (lines + 1.5) * LINE_PX));
  pen.fillStyle = "white";
  pen.fillRect(0, 0, canvas.width, canvas.height);
  setInk(pen, FIGURE_INK, "white");
  pen.scale(FIGURE_DENSITY, FIGURE_DENSITY);

  // From here on the pen's origin moves down the figure.
  const nextLine = () => pen.translate(0, LINE_PX);
  for (const line of titleLines) {
    nextLine();
    writeText(pen, line, INSET_PX, 0, { bold: true, room: FIGURE_WIDTH_PX - 2 * INSET_PX });
  }

  pen.translate(0, LINE_PX * 0.75);
  views.forEach((view, index) => drawView(pen, view, camera.projection(view, { width, height }), index * width));
  pen.translate(0, height);

  if (legend.ramp) {
    nextLine();
    drawColourBar(pen, legend);
    nextLine();
  }
  for (const line of legendLines) {
    nextLine();
    writeText(pen, line, FIGURE_WIDTH_PX / 2, 0, { align: "center", room: FIGURE_WIDTH_PX });
  }
  for (const key of keys) {
    nextLine();
    drawKey(pen, key);
  }
  return canvas;
}

function drawView(pen, view, projection, left) {
  const image = renderLayers(layersOf(view), projection, FIGURE_DENSITY * OVERSAMPLING);
  pen.save();
  pen.translate(left, 0);
  pen.drawImage(putImage(html("canvas"), image), 0, 0, projection.width, projection.height);
  drawLettering(pen, projection, { title: view.title });
  pen.restore();
}

/** The bar on this line, and its ticks on the next. */
function drawColourBar(pen, { ramp, ticks }) {
  const { width, height } = COLOUR_BAR_PX;
  const left = (FIGURE_WIDTH_PX - width) / 2;
  const gradient = pen.createLinearGradient(left, 0, left + width, 0);
  ramp.forEach((rgb, stop) => gradient.addColorStop(stop / (ramp.length - 1), cssColour(rgb)));

  pen.fillRect(left - 0.5, -height / 2 - 0.5, width + 1, height + 1);
  fillWith(pen, gradient, left, width, height);
  for (const { share, label } of ticks) {
    const x = left + share * width;
    pen.fillRect(x - 0.4, height / 2, 0.8, 3);
    writeText(pen, label, x, LINE_PX, { align: "center" });
  }
}

function drawKey(pen, { rgb, label, line }) {
  const left = (FIGURE_WIDTH_PX - textWidth(pen, label) - 1.4 * SWATCH_PX) / 2;
  fillWith(pen, cssColour(rgb), left, SWATCH_PX, line ? OUTLINE_WIDTH_PX : COLOUR_BAR_PX.height);
  writeText(pen, label, left + 1.4 * SWATCH_PX, 0);
}

/** A rectangle that is centred on the current line. */
function fillWith(pen, style, left, width, height) {
  pen.save();
  pen.fillStyle = style;
  pen.fillRect(left, -height / 2, width, height);
  pen.restore();
}

function textWidth(pen, text) {
  pen.font = `${TEXT_PX}px ${FONT}`;
  return pen.measureText(text).width;
}

/** `text` in lines that fit the figure even in bold. */
function wrappedLines(pen, text) {
  const lines = [];
  for (const word of text.match(/\S+/g) ?? []) {
    const longer = `${lines.at(-1)} ${word}`;
    if (lines.length && textWidth(pen, longer) < 0.85 * FIGURE_WIDTH_PX) lines[lines.length - 1] = longer;
    else lines.push(word);
  }
  return lines;
}

// A paint has three parts:
//   colour(fragment, rgb, density)  writes one pixel's colour into `rgb`
//   describe(vertex)                words the value at a vertex
//   legend                          {ramp, ticks, text, keys}, all optional; legend.js draws it

const RAMPS = {
  rising: [[236, 240, 242], [254, 224, 130], [250, 150, 55], [215, 45, 40], [125, 10, 70]],
  signed: [[30, 85, 180], [115, 175, 225], [242, 242, 240], [245, 145, 105], [190, 25, 40]],
};
const ORGAN_RGB = [237, 180, 150];
const UNSEEN_RGB = [110, 140, 175];
const DROPPED_RGB = [40, 200, 130]; // in neither ramp
const OUTLINE_RGB = [15, 15, 15];
const OUTLINE_WIDTH_PX = 1.6;
const SCALE_ENDS = [1, 1.5, 2, 3, 4, 5, 6, 8, 10]; // times a power of ten
const P_TICKS = [1, 0.05, 0.01, 0.001];
const SQUARES_ALONG_ORGAN = 12;

const cssColour = (rgb) => `rgb(${rgb})`;

/** Write the colour that lies `share` of the way along `ramp` into `rgb`. */
function rampColour(ramp, share, rgb) {
  const place = clamp(share, 0, 1) * (ramp.length - 1);
  const stop = Math.min(Math.floor(place), ramp.length - 2);
  const from = ramp[stop];
  const to = ramp[stop + 1];
  for (let i = 0; i < 3; i++) rgb[i] = from[i] + (place - stop) * (to[i] - from[i]);
}

function plainPaint(colour = ORGAN_RGB) {
  return { colour: (fragment, rgb) => rgb.set(colour), describe: () => "", legend: {} };
}

/** `values` on a report.sections.Scale. */
function valuePaint(values, scale) {
  const ramp = scale.signed ? RAMPS.signed : RAMPS.rising;
  const high = scale.p_value ? scale.limit : roundUp(scale.limit, SCALE_ENDS);
  const low = scale.signed ? -high : 0;
  const shareOf = (value) => (value - low) / (high - low);
  const textOf = (value) => brief(scale.p_value ? 10 ** -value : value);

  const pTicks = P_TICKS.map((p) => -Math.log10(p)).filter((value) => value < 0.9 * high);
  const [first, ...middle] = scale.p_value ? pTicks : [low, (low + high) / 2];
  const ticks = [
    { share: 0, label: `${scale.signed ? "≤ " : ""}${textOf(first)}` },
    ...middle.map((value) => ({ share: shareOf(value), label: textOf(value) })),
    { share: 1, label: `${scale.p_value ? "≤" : "≥"} ${textOf(high)}` },
  ];

  return {
    colour: (fragment, rgb) => rampColour(ramp, shareOf(fragment.interpolate(values)), rgb),
    describe: (vertex) => `${textOf(values[vertex])} ${scale.unit}`,
    legend: { ramp, ticks, text: scale.legend },
  };
}

/** Whole-numbered `values` in the colours of a report.sections.Categories. */
function categoryPaint(values, { colours, legend }) {
  const categoryOf = (vertex) => colours[Math.round(values[vertex])];
  return {
    colour: (fragment, rgb) => rgb.set(categoryOf(fragment.nearestVertex)[1]),
    describe: (vertex) => categoryOf(vertex)[0],
    legend: { text: legend, keys: colours.map(([label, rgb]) => ({ rgb, label })) },
  };
}

const mapPaint = (values, scale) => (scale.colours ? categoryPaint(values, scale) : valuePaint(values, scale));

/** Hue and squares follow the coordinates of the mesh `reference`, so they mark the same anatomy on every mesh. */
function positionPaint(reference) {
  const { low, size } = boundsOf(reference.vertices);
  const squareMm = Math.max(...size) / SQUARES_ALONG_ORGAN;
  const coordinatesAlong = (axis) => reference.vertices.filter((_, at) => at % 3 === axis).map((x) => x - low[axis]);
  const coordinates = [0, 1, 2].map(coordinatesAlong);

  function colour(fragment, rgb) {
    let squares = 0;
    for (let axis = 0; axis < 3; axis++) {
      const coordinate = fragment.interpolate(coordinates[axis]);
      rgb[axis] = 255 * (0.45 + (0.55 * coordinate) / size[axis]);
      squares += Math.floor(coordinate / squareMm);
    }
    if (squares % 2) for (let axis = 0; axis < 3; axis++) rgb[axis] *= 0.8;
  }

  return { colour, describe: () => "", legend: { text: "A square is the same vertices on every mesh." } };
}

/** `paint`, but in the colour of `key` wherever `covers(fragment, density)`. The key joins the legend. */
function overpainted(paint, key, covers) {
  function colour(fragment, rgb, density) {
    if (covers(fragment, density)) rgb.set(key.rgb);
    else paint.colour(fragment, rgb, density);
  }

  return { ...paint, colour, legend: withKeys(paint.legend, [key]) };
}

/** `paint` with a line round the vertices at which `region` is 1. */
function withOutline(paint, region, label) {
  const onLine = (fragment, density) => fragment.pixelsFromContour(region, 0.5) < (density * OUTLINE_WIDTH_PX) / 2;
  return overpainted(paint, { rgb: OUTLINE_RGB, label, line: true }, onLine);
}

/** `paint` without the vertices at which `unseen` is 1. */
function withUnseen(paint, unseen) {
  const key = { rgb: UNSEEN_RGB, label: "Inferred, and not seen" };
  return {
    ...overpainted(paint, key, (fragment) => fragment.interpolate(unseen) > 0.5),
    describe: (vertex) => (unseen[vertex] > 0.5 ? "inferred" : paint.describe(vertex)),
  };
}

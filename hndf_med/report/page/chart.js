// Okabe and Ito's colours, which colour-blind readers can tell apart.
const SERIES_RGB = [
  [0, 114, 178], [213, 94, 0], [0, 158, 115], [204, 121, 167],
  [230, 159, 0], [86, 180, 233], [0, 0, 0], [150, 150, 150],
];
const CHART = { width: 466, height: 266, left: 62, right: 446, top: 10, bottom: 226 };
const MOST_TICKS = 6;
const MOST_DOTS_ON_LINE = 40; // more would run together
const TICK_FIGURES = 8; // enough for any round number, and few enough to lose rounding error

const seriesRgb = (index) => SERIES_RGB[index % SERIES_RGB.length];
const integersFrom = (low, high) => Array.from({ length: high - low + 1 }, (_, index) => low + index);

/** Round ticks that span `values`, and `place`, which puts a value between the pixels `from` and `to`. */
function chartAxis(values, from, to, { logarithmic = false, whole = false } = {}) {
  const least = Math.min(...values);
  const most = Math.max(...values);
  const between = (position, low, high) => from + ((to - from) * (position - low)) / (high - low);

  if (logarithmic && least > 0 && most > 10 * least) {
    const low = Math.floor(Math.log10(least));
    const high = Math.ceil(Math.log10(most));
    const ticks = integersFrom(low, high).map((power) => 10 ** power);
    return { ticks, place: (value) => between(Math.log10(value), low, high) };
  }

  const range = most - least || Math.abs(most) || 1;
  const step = Math.max(roundUp(range / MOST_TICKS), whole ? 1 : 0);
  const low = Math.floor(least / step);
  const high = Math.max(Math.ceil(most / step), low + 1);
  const ticks = integersFrom(low, high).map((multiple) => multiple * step);
  return { ticks, place: (value) => between(value / step, low, high) };
}

/** A report.sections.Chart. */
function chart({ title, x_label: xLabel, y_label: yLabel, series, logarithmic }) {
  const { width, height, left, right, top, bottom } = CHART;
  const allX = series.flatMap((each) => each.x);
  const xAxis = chartAxis(allX, left, right, { whole: allX.every(Number.isInteger) });
  const yAxis = chartAxis(series.flatMap((each) => each.y), bottom, top, { logarithmic });

  const text = (words, attributes) => svg("text", { "text-anchor": "middle", ...attributes }, words);
  const xTicks = xAxis.ticks.flatMap((value) => {
    const x = xAxis.place(value);
    const label = text(brief(value, TICK_FIGURES), { x, y: bottom + 16 });
    return [svg("line", { x1: x, x2: x, y1: top, y2: bottom }), label];
  });
  const yTicks = yAxis.ticks.flatMap((value) => {
    const y = yAxis.place(value);
    const label = text(brief(value, TICK_FIGURES), { x: left - 6, y: y + 4, "text-anchor": "end" });
    return [svg("line", { x1: left, x2: right, y1: y, y2: y }), label];
  });

  const drawing = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title },
    xTicks,
    yTicks,
    text(xLabel, { x: (left + right) / 2, y: bottom + 35 }),
    text(yLabel, { transform: `translate(12 ${(top + bottom) / 2}) rotate(-90)` }),
    series.map((each, index) => seriesMarks(each, cssColour(seriesRgb(index)), xAxis, yAxis)));

  const keys = series.map(({ label }, index) => ({ rgb: seriesRgb(index), label }));
  return html("figure", {}, html("h3", {}, title), drawing, keys.length > 1 && legendElement({ keys }));
}

/** Dots for a series with names, and a line for any other. */
function seriesMarks({ x, y, names }, colour, xAxis, yAxis) {
  const points = x.map((value, index) => [xAxis.place(value), yAxis.place(y[index])]);
  const circle = ([cx, cy], label, attributes) => svg("circle", { cx, cy, ...attributes }, svg("title", {}, label));

  if (names) {
    const dots = points.map((point, index) => circle(point, names[index], { r: 3.5, "data-case": names[index] }));
    return svg("g", { fill: colour }, dots);
  }

  const line = svg("polyline", { points, fill: "none", stroke: colour, "stroke-width": 1.6 });
  const dotted = points.length < MOST_DOTS_ON_LINE ? points : [];
  return svg("g", { fill: colour }, line, dotted.map((point, index) => circle(point, brief(y[index]), { r: 3 })));
}

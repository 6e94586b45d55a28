// What is written over a picture of the patient, on screen and in a saved figure alike.

const FONT = "system-ui, Helvetica, Arial, sans-serif";
const TEXT_PX = 12;
const INSET_PX = 10; // from an edge to the middle of the lettering beside it
const SHORTEST_SCALE_BAR = 1 / 14; // of the panel's width
const HALO_PX = 3; // in the colour of the background, so that lettering can be read where it crosses the organ

/** Lettering takes the pen's fill colour, and its halo the stroke colour. */
function setInk(pen, ink, background) {
  Object.assign(pen, { fillStyle: ink, strokeStyle: background, lineWidth: HALO_PX, lineJoin: "round" });
}

function writeText(pen, text, x, y, { align = "left", bold = false, room } = {}) {
  pen.font = `${bold ? "bold " : ""}${TEXT_PX}px ${FONT}`;
  pen.textAlign = align;
  pen.textBaseline = "middle";
  pen.strokeText(text, x, y, room);
  pen.fillText(text, x, y, room);
}

/** Direction letters, a scale bar, and a title and a readout in two corners. */
function drawLettering(pen, { width, height, axes, perMm }, { title = "", readout = "" }) {
  const letters = edgeLetters(axes);
  const style = { align: "center", bold: true };
  writeText(pen, letters.left, INSET_PX, height / 2, style);
  writeText(pen, letters.right, width - INSET_PX, height / 2, style);
  writeText(pen, letters.top, width / 2, INSET_PX, style);
  writeText(pen, letters.bottom, width / 2, height - INSET_PX, style);

  const barMm = roundUp((SHORTEST_SCALE_BAR * width) / perMm);
  const bar = [INSET_PX, height - INSET_PX, barMm * perMm, 2];
  pen.strokeRect(...bar);
  pen.fillRect(...bar);
  writeText(pen, `${brief(barMm)} mm`, INSET_PX, height - 2 * INSET_PX);

  const room = width / 2 - 2 * INSET_PX; // as far as the letter in the middle of that edge
  writeText(pen, title, INSET_PX, INSET_PX, { room });
  writeText(pen, readout, width - INSET_PX, height - INSET_PX, { align: "right", room });
}

/** Stroke `segments`, each a pair of points on the screen. */
function drawSegments(pen, segments, rgb, lineWidth) {
  pen.beginPath();
  for (const [from, to] of segments) {
    pen.moveTo(from[0], from[1]);
    pen.lineTo(to[0], to[1]);
  }
  Object.assign(pen, { strokeStyle: cssColour(rgb), lineWidth, lineCap: "round" });
  pen.stroke();
}

const CROSSHAIR_RGB = [95, 212, 255];
const CROSSHAIR_ARM_PX = [7, 20]; // it is open in the middle, so that the place itself shows

/** It is dotted if its place is `hidden` behind something. */
function drawCrosshair(pen, [x, y], { hidden = false } = {}) {
  const directions = [[1, 0], [-1, 0], [0, 1], [0, -1]];
  const arms = directions.map(([dx, dy]) => CROSSHAIR_ARM_PX.map((reach) => [x + reach * dx, y + reach * dy]));
  pen.setLineDash(hidden ? [1, 5] : []);
  drawSegments(pen, arms, OUTLINE_RGB, 4);
  drawSegments(pen, arms, CROSSHAIR_RGB, 2);
  pen.setLineDash([]);
}

const DOT_RADIUS_PX = 4;

/** It is hollow if its place is `hidden` behind something. */
function drawDot(pen, [x, y], { hidden }) {
  pen.beginPath();
  pen.arc(x, y, DOT_RADIUS_PX, 0, 2 * Math.PI);
  Object.assign(pen, { fillStyle: "white", strokeStyle: hidden ? "white" : "black", lineWidth: 1.5 });
  if (!hidden) pen.fill();
  pen.stroke();
}

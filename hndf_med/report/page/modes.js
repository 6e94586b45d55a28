const SLIDER_SD = 3; // how far a slider goes, either way
const FRAMED_SD = 2; // of the first mode. The magnification is fixed, so that a change of size shows

/** One slider for each mode of a shape model. */
async function modesSection({ topology, mean: packedMean, modes, scale, maps, scores }) {
  const { readField, readMesh } = await readTopology(topology);
  const mean = await readMesh(packedMean);
  const offsets = await Promise.all(modes.map((mode) => readField(mode.offsets)));
  const mapPaints = await Promise.all(maps.map(async (map) => mapPaint(await readField(map.values), map.scale)));

  /** mean + sum over k of weights[k] offsets[k] */
  function shapeAt(weights) {
    const moved = (x, at) => weights.reduce((sum, weight, mode) => sum + weight * offsets[mode][at], x);
    return new Mesh(mean.vertices.map(moved), mean.faces);
  }

  function movementPaint(mesh) {
    const outwardMm = (_, vertex) => dot(difference(mesh.point(vertex), mean.point(vertex)), mean.normal(vertex));
    return valuePaint(Float32Array.from({ length: mean.count }, outwardMm), scale);
  }

  const viewer = new Viewer();
  const frame = [shapeAt([FRAMED_SD]), shapeAt([-FRAMED_SD])];
  const sliders = modes.map(({ label }) => modeSlider(label, update));
  let chosenPaint; // none for the movement

  function update() {
    const weights = sliders.map(({ input }) => input.valueAsNumber);
    sliders.forEach(({ output }, mode) => (output.value = `${fixed(weights[mode], 1)} SD`));

    const mesh = shapeAt(weights);
    const paint = chosenPaint ?? movementPaint(mesh);
    const moved = sliders.filter((_, mode) => weights[mode]).map(({ label, output }) => `${label} at ${output.value}`);
    const view = { mesh, paint, title: moved.length ? "" : "Mean shape" };
    viewer.show([view], { title: moved.join(", ") || "Mean shape", frame });
  }

  const reset = button("Back to the mean", () => {
    for (const { input } of sliders) input.value = 0;
    update();
  });
  const colourChoice = choices([scale.name, ...maps.map((map) => map.scale.name)], (index) => {
    chosenPaint = mapPaints[index - 1];
    update();
  });

  update();
  const detail = box("stack detail", box("toolbar", box("choices", reset), colourChoice), viewer.element);
  return box("split", detail, box("stack list", sliders.map(({ element }) => element), scores && chart(scores)));
}

function modeSlider(label, oninput) {
  const input = html("input", { type: "range", min: -SLIDER_SD, max: SLIDER_SD, step: 0.1, value: 0, oninput });
  const output = html("output");
  return { label, input, output, element: html("label", { class: "slider" }, label, input, output) };
}

/** Maps on a choice of shapes, seen from two opposite sides so that nothing is hidden. */
async function mapsSection({ topology, shapes, maps, outlined, outline_legend: outlineLegend, facts }, sectionTitle) {
  const { readField, readMesh } = await readTopology(topology);
  const meshes = await Promise.all(shapes.map(({ vertices }) => readMesh(vertices)));
  const region = outlined && (await readField(outlined));

  const paints = await Promise.all(maps.map(async ({ values, scale }) => {
    const paint = mapPaint(await readField(values), scale);
    return region ? withOutline(paint, region, outlineLegend) : paint;
  }));

  const viewer = new Viewer();
  const chosen = { shape: 0, map: 0 };

  function update(change) {
    Object.assign(chosen, change);
    const view = { mesh: meshes[chosen.shape], paint: paints[chosen.map] ?? plainPaint() };
    const front = { ...view, title: shapes[chosen.shape].name };
    const back = { ...view, title: "Opposite side", opposite: true };
    const title = [sectionTitle, maps[chosen.map]?.scale.name].filter(Boolean).join(". ");
    viewer.show([front, back], { title, frame: meshes });
  }

  update({});
  const shapeChoice = choices(shapes.map(({ name }) => name), (shape) => update({ shape }));
  const mapChoice = choices(maps.map(({ scale }) => scale.name), (map) => update({ map }));
  return box("stack", factList(facts), maps.length && box("toolbar", shapeChoice, mapChoice), viewer.element);
}

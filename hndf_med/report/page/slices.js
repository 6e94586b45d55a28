const PLANES = [
  { name: "Axial", axes: SIDES.Below, axis: 2 },
  { name: "Coronal", axes: SIDES.Front, axis: 1 },
  { name: "Sagittal", axes: SIDES.Left, axis: 0 },
];
const MASK_KEY = { rgb: [104, 113, 126], label: "The cleaned mask" };
const MESH_KEY = { rgb: [255, 210, 60], label: "The mesh", line: true };
const UNSEEN_MASK_KEY = { rgb: [150, 80, 130], label: "Filled in, or not the organ's" };
const INFERRED_KEY = { rgb: [130, 180, 255], label: "Inferred", line: true };
const MESH_LINE_PX = 1.4;
const NEIGHBOUR_LINE_PX = 0.7;
const MARCH_MM = 0.5; // a step in the search for the far side of the organ

/** The mask's own voxels in three planes through one point, under the mesh's outline. */
class Slices {
  #panes = PLANES.map((plane) => this.#makePane(plane));
  #legendBox = box("key");
  #mesh;
  #unseen; // 1 at the vertices that were inferred, if any were
  #mask;
  #neighbours = []; // {mesh, key}: the patient's other organs
  #layers = []; // {mask, key}: the mask, its voxels that do not count as seen, and what was dropped from it
  #bounds; // of all that there is to see
  #frame; // the bounds without any specks, which the panels hold when zoomed out
  #point; // where the planes meet
  #focus; // the middle of the panels, when zoomed in
  #zoom = 1;

  /** `buttons` stand beside the slices' own. */
  constructor(buttons) {
    drawOnPaper(() => this.#draw());

    const middle = button("Middle", () => this.moveTo(this.#middle()));
    const controls = box("controls", box("choices", buttons, middle), zoomButtons(2, (factor) => this.#zoomBy(factor)));
    const panels = box("row slices", this.#panes.map(({ screen, slider }) => box("", screen.element, slider)));
    this.element = box("stack together", panels, box("toolbar", this.#legendBox, controls));
  }

  /** Show `mask` under `mesh` at `point`. `dropped`, if given, is {mask, key, large}. Without a mask, show nothing. */
  show({ mesh, unseen, mask, unseenMask, dropped, neighbours, point }) {
    this.element.hidden = !mask;
    this.#mask = mask;
    if (!mask) return;

    this.#mesh = mesh;
    this.#unseen = unseen;
    this.#neighbours = neighbours;
    this.#layers = [{ mask, key: MASK_KEY }, unseenMask && { mask: unseenMask, key: UNSEEN_MASK_KEY }, dropped]
      .filter(Boolean);
    this.#bounds = boundsOf(mesh.vertices, ...this.#layers.map((layer) => layer.mask.corners));
    this.#frame = dropped?.large ? this.#bounds : boundsOf(mesh.vertices, mask.corners);

    const keys = [MESH_KEY, unseen && INFERRED_KEY, ...this.#layers.map(({ key }) => key)].filter(Boolean);
    this.#legendBox.replaceChildren(legendElement({ keys }));
    this.moveTo(point);
  }

  /** Cut at `point`, and bring it into sight. */
  moveTo(point) {
    if (!this.#mask) return;
    this.#focus = point;
    this.#cutAt(point);
  }

  /** Go to the nearest voxel's centre: on a thick slice, the outline is only expected to match there. */
  #cutAt(point) {
    const { low, high } = this.#bounds;
    this.#point = this.#mask.snapped(this.#withinBounds(point));

    for (const { slider, axis } of this.#panes) {
      const step = this.#mask.thickness(axis);
      Object.assign(slider, { min: low[axis], max: high[axis], step, value: this.#point[axis] });
    }
    this.#draw();
  }

  #withinBounds(point) {
    return point.map((x, axis) => clamp(x, this.#bounds.low[axis], this.#bounds.high[axis]));
  }

  /** The centre of the organ's box or, where a curved organ passes it by, half way through the nearest part. */
  #middle() {
    const { centre } = boundsOf(this.#mesh.vertices);
    if (this.#mask.holds(centre)) return centre;

    const vertex = this.#mesh.nearestVertex(centre);
    const beneath = (depthMm) => along(this.#mesh.point(vertex), this.#mesh.normal(vertex), -depthMm);
    let depthMm = Math.max(...PLANES.map(({ axis }) => this.#mask.thickness(axis)));
    while (this.#mask.holds(beneath(depthMm))) depthMm += MARCH_MM;
    return beneath(depthMm / 2);
  }

  #zoomBy(factor) {
    this.#zoom = clamp(this.#zoom * factor, 1, MOST_ZOOM);
    this.moveTo(this.#point);
  }

  #pan(pane, dx, dy) {
    const { axes: [right, up], perMm } = this.#projection(pane);
    this.#focus = this.#withinBounds(along(along(this.#focus, right, -dx / perMm), up, dy / perMm));
    this.#draw();
  }

  #makePane(plane) {
    const { name, axis } = plane;
    const cutAtLevel = (level) => this.#cutAt(this.#point.with(axis, level));

    const slider = html("input", { type: "range", "aria-label": `${name} slice` });
    slider.oninput = () => cutAtLevel(slider.valueAsNumber);

    const screen = new Screen("slice", {
      onResize: () => this.#mask && this.#drawPane(pane),
      onClick: (x, y) => this.#cutAt(this.#projection(pane).toPatient(x, y)),
      onDrag: (dx, dy) => this.#pan(pane, dx, dy),
      onWheel: (event) => {
        event.preventDefault();
        cutAtLevel(this.#point[axis] - Math.sign(event.deltaY) * this.#mask.thickness(axis));
      },
    });

    const pane = { ...plane, screen, slider };
    return pane;
  }

  #projection({ axes, axis, screen }) {
    const [x, y, z] = this.#frame.size;
    const perMm = this.#zoom * fittingScale(screen.size, [Math.max(x, y), Math.max(y, z)]);
    const centredOn = (middle) =>
      new Projection({ ...screen.size, axes, perMm, centre: middle.with(axis, this.#point[axis]) });
    if (this.#zoom > 1) return centredOn(this.#focus);

    const whole = centredOn(this.#frame.centre);
    return whole.shows(this.#point) ? whole : centredOn(this.#point);
  }

  #draw() {
    if (this.#mask) for (const pane of this.#panes) this.#drawPane(pane);
  }

  #drawPane(pane) {
    const { name, axis, screen } = pane;
    const projection = this.#projection(pane);
    if (!projection.width) return;

    const image = new ImageData(SMOOTH_DENSITY * projection.width, SMOOTH_DENSITY * projection.height);
    for (const { mask, key } of this.#layers) mask.drawOn(image, projection, key.rgb);
    screen.showImage(image);

    const level = this.#point[axis];
    const readout = `${fixed(Math.abs(level), 1)} mm ${sideLetter(axis, level)}`;
    const pen = screen.annotate(projection, { title: name, readout });
    drawCrosshair(pen, projection.toScreen(this.#point));

    function drawOutline(mesh, key, lineWidth, chooses) {
      const outline = mesh.crossSection(axis, level, chooses).map((ends) => ends.map((end) => projection.toScreen(end)));
      drawSegments(pen, outline, key.rgb, lineWidth);
    }

    const isInferred = (corners) => corners.some((vertex) => this.#unseen?.[vertex] > 0.5);
    for (const { mesh, key } of this.#neighbours) drawOutline(mesh, key, NEIGHBOUR_LINE_PX);
    drawOutline(this.#mesh, MESH_KEY, MESH_LINE_PX, (corners) => !isInferred(corners));
    drawOutline(this.#mesh, INFERRED_KEY, MESH_LINE_PX, isInferred);
  }
}

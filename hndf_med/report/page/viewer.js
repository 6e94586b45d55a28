const ZOOM_STEP = 1.4;
const WHEEL_PX_PER_DOUBLING = 300;
const REST_MS = 200; // after the last change, until the smooth picture is drawn
const HINT = "Drag to turn, Shift-drag to pan";

/**
 * What is drawn for a view {mesh, paint, key, title, pieces, opposite, ownScale, numbers}. Each of its pieces is
 * {mesh, paint, key, large}. A coarse mesh has the `numbers` of its vertices in the full one.
 */
const layersOf = (view) => [view, ...(view.pieces ?? [])];

/** One or two 3D views of meshes with the same triangles. They share a camera, a legend and a marked vertex. */
class Viewer {
  #camera = new Camera();
  #screens = [0, 1].map((index) => this.#makeScreen(index));
  #legendBox = box("key");
  #views = [];
  #title = "";
  #panning = false; // whether a plain drag pans
  #hovered; // the vertex under the pointer
  #marked; // the vertex under the crosshair
  #animationFrame;
  #restTimer;
  #onPick;

  /** `onPick` is given the point that was clicked, and the view or piece that it lies on. */
  constructor(onPick = () => {}) {
    this.#onPick = onPick;
    drawOnPaper(() => (onPaper() ? this.#draw(FIGURE_DENSITY) : this.#redraw()));

    const sides = Object.entries(SIDES).map(([name, axes]) => button(name, () => this.#showSide(axes)));
    const controls = box("controls",
      box("choices", sides),
      zoomButtons(ZOOM_STEP, (factor) => this.#zoomBy(factor, 0)),
      choices(["Turn", "Pan"], (index) => (this.#panning = index === 1)),
      box("choices", button("Save PNG", () => this.#save())));
    const panels = box("row", this.#screens.map(({ element }) => element));
    this.element = box("stack together", panels, box("toolbar", this.#legendBox, controls));
  }

  /** `title` names a saved figure. All of `frame`, a list of meshes, would fit; by default the views just do. */
  show(views, { title, frame }) {
    this.#views = views;
    this.#title = title;
    this.#camera.hold(frame?.map((mesh) => [mesh]) ?? views.filter(({ ownScale }) => !ownScale).map(framedMeshesOf));
    this.#screens.forEach(({ element }, index) => (element.hidden = index >= views.length));
    this.#legendBox.replaceChildren(legendElement(this.#legend));
    this.#redraw();
  }

  /** Put the crosshair on `vertex`, or with none take it away. */
  mark(vertex) {
    this.#marked = vertex;
    this.#annotate();
  }

  /** Mark `vertex`, and rotate the mesh so that it faces the viewer. */
  face(vertex) {
    this.#marked = vertex;
    this.#camera.face(this.#views[0], vertex);
    this.#redraw();
  }

  get #legend() {
    const keys = this.#views.flatMap(layersOf).map(({ key }) => key);
    return withKeys(this.#views[0].paint.legend, keys.filter(Boolean));
  }

  #makeScreen(index) {
    return new Screen("viewer", {
      onResize: () => this.#redraw(),
      onDrag: (dx, dy, event) => this.#drag(index, dx, dy, event),
      onClick: (x, y) => this.#click(index, x, y),
      onHover: (x, y) => this.#hover(this.#vertexAt(index, x, y)),
      onLeave: () => this.#hover(undefined),
      onWheel: (event) => {
        if (!event.ctrlKey) return; // the wheel alone scrolls the page; a pinch also comes with Ctrl
        event.preventDefault();
        this.#zoomBy(2 ** (-event.deltaY / WHEEL_PX_PER_DOUBLING), index);
      },
    });
  }

  #projection(index) {
    return this.#camera.projection(this.#views[index], this.#screens[index].size);
  }

  #hitAt(index, x, y) {
    return castRay(meshesOf(this.#views[index]), this.#projection(index), x, y);
  }

  /** The vertex of the view's own mesh at (x, y), if that is in front there. */
  #vertexAt(index, x, y) {
    const hit = this.#hitAt(index, x, y);
    return hit?.mesh === this.#views[index].mesh ? hit.vertex : undefined;
  }

  /** The vertex in sight that is nearest to the middle of a panel. */
  #centralVertex(index) {
    const { mesh } = this.#views[index];
    const projection = this.#projection(index);
    const placeOf = (vertex) => projection.toScreen(mesh.point(vertex));
    const nearest = bestIndex(mesh.count, (vertex) => {
      const [x, y] = placeOf(vertex);
      return -Math.hypot(x - projection.width / 2, y - projection.height / 2);
    });

    const [x, y] = placeOf(nearest);
    return this.#vertexAt(index, x, y) ?? nearest;
  }

  #hover(vertex) {
    this.#hovered = vertex;
    this.#annotate();
  }

  #click(index, x, y) {
    const hit = this.#hitAt(index, x, y);
    this.mark(this.#vertexAt(index, x, y));
    if (!hit) return;

    // A vertex of the second view stands for the same vertex of the first.
    const mesh = this.#marked === undefined ? hit.mesh : this.#views[0].mesh;
    this.#onPick(mesh.point(hit.vertex), layersOf(this.#views[index]).find((layer) => layer.mesh === hit.mesh));
  }

  #drag(index, dx, dy, event) {
    const view = this.#views[index];
    const withLeftButton = event.buttons === 1;

    if (this.#panning || event.shiftKey || !withLeftButton) {
      const { perMm } = this.#projection(index);
      this.#camera.pan(view, dx / perMm, dy / perMm);
      if (this.#camera.zoom > 1) this.#camera.anchorAt(view, this.#centralVertex(index));
    } else {
      this.#camera.rotate(view, dx, dy);
    }
    this.#hovered = undefined;
    this.#redraw();
  }

  /** Zoom on the pointer, or else on the crosshair if it is in the panel, or else on the organ near the middle. */
  #zoomBy(factor, index) {
    const view = this.#views[index];
    const marked = this.#marked !== undefined && this.#projection(index).shows(view.mesh.point(this.#marked));
    this.#camera.zoomBy(factor, view, this.#hovered ?? (marked ? this.#marked : this.#centralVertex(index)));
    this.#redraw();
  }

  #showSide(axes) {
    this.#camera.reset(axes);
    this.#redraw();
  }

  #save() {
    return saveFigure({ title: this.#title, views: this.#views, camera: this.#camera, legend: this.#legend });
  }

  /** A quick picture at once, and a smooth one when things come to rest. */
  #redraw() {
    cancelAnimationFrame(this.#animationFrame);
    clearTimeout(this.#restTimer);
    this.element.ariaBusy = true;

    this.#animationFrame = requestAnimationFrame(() => {
      this.#draw(1);
      this.#restTimer = setTimeout(() => {
        this.#draw(SMOOTH_DENSITY);
        this.element.ariaBusy = false;
      }, REST_MS);
    });
  }

  /** Each view that is not hidden, with its screen and projection. */
  get #panels() {
    return this.#views
      .map((view, index) => ({ view, screen: this.#screens[index], projection: this.#projection(index) }))
      .filter(({ projection }) => projection.width);
  }

  #draw(density) {
    for (const { view, screen, projection } of this.#panels) {
      screen.showImage(renderLayers(layersOf(view), projection, density));
    }
    this.#annotate();
  }

  #annotate() {
    const described = this.#hovered ?? this.#marked;

    this.#panels.forEach(({ view, screen, projection }, index) => {
      const hint = index === 0 && !onPaper() ? HINT : "";
      const number = view.numbers?.[described] ?? described;
      const readout = described === undefined ? hint : `vertex ${number}   ${view.paint.describe(described)}`;
      const pen = screen.annotate(projection, { title: view.title, readout });

      const marks = [[this.#marked, drawCrosshair], [this.#hovered, drawDot]];
      for (const [vertex, drawMark] of marks.filter(([vertex]) => vertex !== undefined)) {
        const point = view.mesh.point(vertex);
        drawMark(pen, projection.toScreen(point), { hidden: isHidden(point, meshesOf(view), projection) });
      }
    });
  }
}

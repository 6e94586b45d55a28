const MOST_ZOOM = 16;
const DRAG_PX_PER_RADIAN = 120;
const VIEWPOINTS = evenDirections(200); // some 14 degrees apart

/**
 * How the views of one viewer are seen. A view is {mesh, pieces, opposite, ownScale}, and each piece is {mesh, large}.
 *
 * The middle of a curved organ's box is empty space, so a camera that is zoomed in holds on to a vertex instead: its
 * anchor. A vertex is the same anatomy on every mesh, so the place stays in sight from one case to the next.
 */
class Camera {
  axes = SIDES.Front;
  zoom = 1;
  #anchor;
  #shiftMm = [0, 0]; // of the anchor from the middle of the panel, to the right and up
  #frame = [];

  /** Make room for each of `frame`, a list of lists of meshes that are drawn together. */
  hold(frame) {
    this.#frame = frame.map((meshes) => meshes.map((mesh) => mesh.vertices));
  }

  /** Millimetres across and up: the same from all six sides, and more where an oblique view needs it. */
  get extentMm() {
    return this.#extentOf(this.#frame);
  }

  #extentOf(frame) {
    const extent = [0, 0];
    for (const clouds of frame) {
      const { size: [x, y, z], centre } = boundsOf(...clouds);
      extent[0] = Math.max(extent[0], x, y, 2 * reachAlong(this.axes[0], centre, clouds));
      extent[1] = Math.max(extent[1], y, z, 2 * reachAlong(this.axes[1], centre, clouds));
    }
    return extent;
  }

  projection(view, size) {
    const [right, up, towards] = this.axes;
    const axes = view.opposite ? [negated(right), up, negated(towards)] : this.axes;
    const centre = along(along(this.#pivot(view), right, -this.#shiftMm[0]), up, -this.#shiftMm[1]);
    const frame = view.ownScale ? [framedMeshesOf(view).map((mesh) => mesh.vertices)] : this.#frame;
    return new Projection({ ...size, axes, centre, perMm: this.zoom * fittingScale(size, this.#extentOf(frame)) });
  }

  /** Show the whole organ, with these axes. */
  reset(axes) {
    this.axes = axes;
    this.zoom = 1;
    this.#anchor = undefined;
    this.#shiftMm = [0, 0];
  }

  /** Follow a drag of (dx, dy) pixels in `view`. */
  rotate(view, dx, dy) {
    const [right, level] = rotatedPair(this.axes[0], this.axes[2], dx / DRAG_PX_PER_RADIAN);
    const [up, towards] = rotatedPair(this.axes[1], level, (view.opposite ? dy : -dy) / DRAG_PX_PER_RADIAN);
    this.axes = [right, up, towards];
  }

  pan(view, dxMm, dyMm) {
    this.#shiftMm[0] += view.opposite ? -dxMm : dxMm;
    this.#shiftMm[1] -= dyMm;
  }

  /** Rotate about `vertex` from now on. Nothing moves in `view`. */
  anchorAt(view, vertex) {
    const offset = difference(view.mesh.point(vertex), this.#pivot(view));
    this.#shiftMm = this.#shiftMm.map((shift, axis) => shift + dot(offset, this.axes[axis]));
    this.#anchor = vertex;
  }

  /** Zoom on `vertex`, which comes nearer to the middle on the way in. */
  zoomBy(factor, view, vertex) {
    this.zoom = Math.min(this.zoom * factor, MOST_ZOOM);
    if (this.zoom < 1.01) return this.reset(this.axes);

    this.anchorAt(view, vertex);
    this.#shiftMm = this.#shiftMm.map((shift) => (factor > 1 ? shift / factor ** 2 : shift));
  }

  /** Look at `vertex` as squarely as is possible with no other part of the organ in the way. */
  face(view, vertex) {
    const point = view.mesh.point(vertex);
    const normal = view.mesh.normal(vertex);
    const inSight = (towards) => {
      const ray = new Projection({ width: 1, height: 1, axes: axesFrom(towards), centre: point, perMm: 1 });
      return !isHidden(point, meshesOf(view), ray);
    };
    const squarestFirst = [...VIEWPOINTS].sort((a, b) => dot(b, normal) - dot(a, normal));

    this.axes = axesFrom([normal, ...squarestFirst].find(inSight) ?? normal);
    this.#anchor = this.zoom > 1 ? vertex : undefined;
    this.#shiftMm = [0, 0];
  }

  #pivot(view) {
    if (this.#anchor !== undefined) return view.mesh.point(this.#anchor);
    return boundsOf(...framedMeshesOf(view).map((mesh) => mesh.vertices)).centre;
  }
}

const meshesOf = ({ mesh, pieces = [] }) => [mesh, ...pieces.map((piece) => piece.mesh)];

/** A speck can lie far away, and making room for it would leave the organ tiny. */
const framedMeshesOf = ({ mesh, pieces = [] }) => meshesOf({ mesh, pieces: pieces.filter(({ large }) => large) });

/** How far the points of `clouds` lie from `centre`, at most, along `direction` or against it. */
function reachAlong(direction, centre, clouds) {
  const middle = dot(centre, direction);
  let reach = 0;
  for (const points of clouds) {
    for (let index = 0; index < points.length / 3; index++) {
      reach = Math.max(reach, Math.abs(dot(pointOf(points, index), direction) - middle));
    }
  }
  return reach;
}

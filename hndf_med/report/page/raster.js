// A z-buffer in plain JavaScript, because remote desktops and locked-down browsers often have no WebGL.

// Blinn-Phong shading, lit from over the viewer's left shoulder. Creases show best in the highlight.
const LIGHT = unit([-0.3, 0.35, 1]);
const HALFWAY = unit(along(LIGHT, [0, 0, 1], 1));
const AMBIENT = 0.5; // a deeper shadow would change the colour that is read
const DIFFUSE = 0.46;
const HIGHLIGHT = 26; // of 255
const SHININESS = 32;
const FAINTEST_GLINT = (0.5 / HIGHLIGHT) ** (1 / SHININESS); // less rounds to nothing, and powers are slow

const EDGE_TOLERANCE = 1e-6; // so that rounding leaves no crack between two triangles

/** Where a pixel lies on a mesh: a triangle's vertices a, b and c, and their barycentric coordinates u, v and w. */
class Fragment {
  a = 0;
  b = 0;
  c = 0;
  u = 0.5;
  v = 0.5;
  w = 0.5;

  /** `onScreen` holds each vertex as `Projection.toScreen` gives it. */
  constructor(onScreen) {
    this.onScreen = onScreen;
  }

  get nearestVertex() {
    if (this.u > this.v && this.u > this.w) return this.a;
    return this.v > this.w ? this.b : this.c;
  }

  interpolate(values) {
    return this.u * values[this.a] + this.v * values[this.b] + this.w * values[this.c];
  }

  /** The distance in pixels to the line on which `values` equal `level`: |f - level| / |gradient of f|. */
  pixelsFromContour(values, level) {
    const { a, b, c } = this;
    if (values[a] === values[b] && values[a] === values[c]) return Infinity;

    const [bx, by] = difference(pointOf(this.onScreen, b), pointOf(this.onScreen, a));
    const [cx, cy] = difference(pointOf(this.onScreen, c), pointOf(this.onScreen, a));
    const riseToB = values[b] - values[a];
    const riseToC = values[c] - values[a];
    const slope = Math.hypot(riseToB * cy - riseToC * by, riseToC * bx - riseToB * cx) / Math.abs(bx * cy - cx * by);
    return Math.abs(this.interpolate(values) - level) / slope;
  }
}

/** Call `visit(pixel, fragment)` wherever `mesh` is nearer than `depths`, which is brought up to date. */
function rasterise(mesh, projection, depths, visit) {
  const { width, height } = projection;
  const { faces, winding } = mesh;
  const onScreen = new Float32Array(mesh.vertices.length);
  for (let vertex = 0; vertex < mesh.count; vertex++) onScreen.set(projection.toScreen(mesh.point(vertex)), 3 * vertex);

  const fragment = new Fragment(onScreen);
  for (let face = 0; face < faces.length; face += 3) {
    fragment.a = faces[face];
    fragment.b = faces[face + 1];
    fragment.c = faces[face + 2];
    const [ax, ay, az] = pointOf(onScreen, fragment.a);
    const [bx, by, bz] = pointOf(onScreen, fragment.b);
    const [cx, cy, cz] = pointOf(onScreen, fragment.c);
    const area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay);
    if (area * winding >= 0) continue; // it faces away, so the mesh hides it

    const left = Math.max(Math.round(Math.min(ax, bx, cx)), 0);
    const right = Math.min(Math.round(Math.max(ax, bx, cx)), width);
    const top = Math.max(Math.round(Math.min(ay, by, cy)), 0);
    const bottom = Math.min(Math.round(Math.max(ay, by, cy)), height);

    for (let row = top; row < bottom; row++) {
      for (let column = left; column < right; column++) {
        const x = column + 0.5;
        const y = row + 0.5;
        const u = ((bx - x) * (cy - y) - (cx - x) * (by - y)) / area;
        const v = ((cx - x) * (ay - y) - (ax - x) * (cy - y)) / area;
        const w = 1 - u - v;
        const depth = u * az + v * bz + w * cz;
        const pixel = row * width + column;
        if (Math.min(u, v, w) < -EDGE_TOLERANCE || depth <= depths[pixel]) continue;

        depths[pixel] = depth;
        fragment.u = u;
        fragment.v = v;
        fragment.w = w;
        visit(pixel, fragment);
      }
    }
  }
}

/** A shaded picture of `layers`, each {mesh, paint}, with `density` pixels to one of the projection's. */
function renderLayers(layers, projection, density) {
  const fine = projection.refined(density);
  const image = new ImageData(fine.width, fine.height);
  const depths = new Float32Array(fine.width * fine.height).fill(-Infinity);
  const { data } = image;
  const rgb = new Float32Array(3);

  for (const { mesh, paint } of layers) {
    const normalsAlong = (axis) => Float32Array.from({ length: mesh.count }, (_, at) => dot(axis, mesh.normal(at)));
    const [rightward, upward, facing] = fine.axes.map(normalsAlong);

    rasterise(mesh, fine, depths, (pixel, fragment) => {
      const normal = [fragment.interpolate(rightward), fragment.interpolate(upward), fragment.interpolate(facing)];
      const length = Math.sqrt(dot(normal, normal)) || 1;
      const brightness = AMBIENT + (DIFFUSE * Math.max(dot(normal, LIGHT), 0)) / length;
      const glint = dot(normal, HALFWAY) / length;
      const highlight = glint > FAINTEST_GLINT ? HIGHLIGHT * glint ** SHININESS : 0;

      paint.colour(fragment, rgb, density);
      for (let channel = 0; channel < 3; channel++) data[4 * pixel + channel] = rgb[channel] * brightness + highlight;
      data[4 * pixel + 3] = 255;
    });
  }
  return image;
}

/** What is in front at (x, y): {mesh, vertex, depth}, or nothing if the ray misses all `meshes`. */
function castRay(meshes, projection, x, y) {
  const depths = new Float32Array([-Infinity]);
  let hit;
  for (const mesh of meshes) {
    rasterise(mesh, projection.pixel(x, y), depths, (_, fragment) => {
      hit = { mesh, vertex: fragment.nearestVertex, depth: depths[0] };
    });
  }
  return hit;
}

const HIDDEN_BEHIND_MM = 0.1; // more than the rounding error of a depth

function isHidden(point, meshes, projection) {
  const [x, y, depth] = projection.toScreen(point);
  return castRay(meshes, projection, x, y)?.depth > depth + HIDDEN_BEHIND_MM;
}

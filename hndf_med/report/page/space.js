// Points are [x, y, z] in LPS millimetres, and many points are one flat array.
// The axes of a view are three unit vectors: [right, up, towards the viewer].

const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
const scaled = (a, factor) => [a[0] * factor, a[1] * factor, a[2] * factor];
const negated = (a) => scaled(a, -1);
const unit = (a) => scaled(a, 1 / (Math.hypot(...a) || 1));
const difference = (a, b) => [a[0] - b[0], a[1] - b[1], a[2] - b[2]];
const along = (point, direction, distance) => point.map((x, i) => x + distance * direction[i]);
const applyAffine = (affine, point) => [0, 1, 2].map((row) => dot(affine[row], point) + affine[row][3]);
const pointOf = (points, index) => [points[3 * index], points[3 * index + 1], points[3 * index + 2]];

/** The axes of a viewer who stands in the direction `towards`. The head is up, or the front when seen along it. */
function axesFrom(towards) {
  const upright = Math.abs(towards[2]) < 0.999 ? [0, 0, 1] : [0, -1, 0];
  const right = unit(cross(upright, towards));
  return [right, cross(towards, right), towards];
}

// Below, Front and Left are also the radiological axial, coronal and sagittal views.
const SIDES = {
  Front: axesFrom([0, -1, 0]),
  Back: axesFrom([0, 1, 0]),
  Left: axesFrom([1, 0, 0]),
  Right: axesFrom([-1, 0, 0]),
  Above: axesFrom([0, 0, 1]),
  Below: axesFrom([0, 0, -1]),
};

/** Two perpendicular unit vectors, rotated in their plane from the first towards the second. */
function rotatedPair(first, second, angle) {
  const cos = Math.cos(angle);
  const sin = Math.sin(angle);
  return [along(scaled(first, cos), second, sin), along(scaled(second, cos), first, -sin)];
}

/** The letter of the patient's side that lies along `axis`, on the side of `sign`. */
const sideLetter = (axis, sign) => (sign < 0 ? "RAI" : "LPS")[axis];

/**
 * The direction letter for each edge of a view. In an oblique view one of the patient's axes can be the nearest to
 * both right and up, so the two are chosen together, as the best pair of different axes.
 */
function edgeLetters([right, up]) {
  const pairs = [[0, 1], [0, 2], [1, 0], [1, 2], [2, 0], [2, 1]];
  const agreement = ([across, upward]) => Math.abs(right[across]) + Math.abs(up[upward]);
  const [across, upward] = pairs[bestIndex(pairs.length, (index) => agreement(pairs[index]))];
  return {
    right: sideLetter(across, right[across]),
    left: sideLetter(across, -right[across]),
    top: sideLetter(upward, up[upward]),
    bottom: sideLetter(upward, -up[upward]),
  };
}

/** `count` unit vectors spread evenly over the sphere, on a Fibonacci spiral. */
function evenDirections(count) {
  const goldenAngle = Math.PI * (3 - Math.sqrt(5));
  return Array.from({ length: count }, (_, index) => {
    const z = 1 - (2 * index + 1) / count;
    const radius = Math.sqrt(1 - z * z);
    return [radius * Math.cos(goldenAngle * index), radius * Math.sin(goldenAngle * index), z];
  });
}

/** The box round all the points of `clouds`. */
function boundsOf(...clouds) {
  const low = [Infinity, Infinity, Infinity];
  const high = negated(low);
  for (const points of clouds) {
    for (let at = 0; at < points.length; at++) {
      low[at % 3] = Math.min(low[at % 3], points[at]);
      high[at % 3] = Math.max(high[at % 3], points[at]);
    }
  }

  const size = difference(high, low);
  return { low, high, size, centre: along(low, size, 0.5) };
}

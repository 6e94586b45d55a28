/** A closed triangle mesh. `vertices` and `faces` are flat, with three numbers for each. */
class Mesh {
  #normals;

  constructor(vertices, faces) {
    this.vertices = vertices;
    this.faces = faces;
    this.count = vertices.length / 3;
    this.winding = this.#signOfVolume(); // 1 if the triangles run anticlockwise when seen from outside, or else -1
  }

  point(vertex) {
    return pointOf(this.vertices, vertex);
  }

  normal(vertex) {
    return pointOf(this.normals, vertex);
  }

  /** Outward unit normals, whichever way the triangles wind. */
  get normals() {
    this.#normals ??= this.#outwardNormals();
    return this.#normals;
  }

  nearestVertex(point) {
    return bestIndex(this.count, (vertex) => -Math.hypot(...difference(this.point(vertex), point)));
  }

  /** The line segments along which the plane `coordinate[axis] = level` cuts the triangles that `chooses`. */
  crossSection(axis, level, chooses = () => true) {
    const { vertices, faces } = this;
    const segments = [];

    for (let face = 0; face < faces.length; face += 3) {
      const ends = [];
      for (let corner = 0; corner < 3; corner++) {
        const from = faces[face + corner];
        const to = faces[face + ((corner + 1) % 3)];
        const fromHeight = vertices[3 * from + axis] - level;
        const toHeight = vertices[3 * to + axis] - level;
        if (fromHeight < 0 === toHeight < 0) continue;

        const edge = difference(this.point(to), this.point(from));
        ends.push(along(this.point(from), edge, fromHeight / (fromHeight - toHeight)));
      }
      if (ends.length && chooses(pointOf(faces, face / 3))) segments.push(ends);
    }
    return segments;
  }

  /** Twice a triangle's area, along the normal that its winding gives. */
  #areaVector(face) {
    const [a, b, c] = pointOf(this.faces, face).map((vertex) => this.point(vertex));
    return cross(difference(b, a), difference(c, a));
  }

  #signOfVolume() {
    let volume = 0;
    for (let face = 0; face < this.faces.length / 3; face++) {
      volume += dot(this.#areaVector(face), this.point(this.faces[3 * face]));
    }
    return volume < 0 ? -1 : 1;
  }

  #outwardNormals() {
    const normals = new Float32Array(this.vertices.length);
    for (let face = 0; face < this.faces.length / 3; face++) {
      const areaVector = this.#areaVector(face);
      for (const vertex of pointOf(this.faces, face)) {
        for (let axis = 0; axis < 3; axis++) normals[3 * vertex + axis] += areaVector[axis];
      }
    }

    for (let vertex = 0; vertex < this.count; vertex++) {
      normals.set(scaled(unit(pointOf(normals, vertex)), this.winding), 3 * vertex);
    }
    return normals;
  }
}

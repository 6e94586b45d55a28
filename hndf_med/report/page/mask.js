/** Voxels as one bit each, with the last index running fastest, and the affines between them and the patient. */
class Mask {
  constructor(bits, shape, toPatient, toVoxel) {
    Object.assign(this, { bits, shape, toPatient, toVoxel });
  }

  holdsVoxel(i, j, k) {
    const { bits, shape } = this;
    if (i < 0 || j < 0 || k < 0 || i >= shape[0] || j >= shape[1] || k >= shape[2]) return false;

    const at = (i * shape[1] + j) * shape[2] + k;
    return Boolean((bits[at >> 3] >> (7 - (at & 7))) & 1);
  }

  holds(point) {
    return this.holdsVoxel(...this.#voxelAt(point));
  }

  /** The centre of the voxel in which `point` lies. */
  snapped(point) {
    return applyAffine(this.toPatient, this.#voxelAt(point));
  }

  /** The step along one of the patient's axes, in mm, that skips no voxel. */
  thickness(axis) {
    return 1 / Math.max(...this.toVoxel.slice(0, 3).map((row) => Math.abs(row[axis])));
  }

  /** The eight corners of the grid, as flat points. */
  get corners() {
    const voxelOf = (corner) => this.shape.map((count, axis) => ((corner >> axis) & 1) * (count - 1));
    return [0, 1, 2, 3, 4, 5, 6, 7].flatMap((corner) => applyAffine(this.toPatient, voxelOf(corner)));
  }

  /** Colour the pixels of `image` that lie in the mask. The image covers the plane of `projection`. */
  drawOn(image, projection, rgb) {
    const pixel = projection.width / image.width;
    const voxelAt = (x, y) => applyAffine(this.toVoxel, projection.toPatient((x + 0.5) * pixel, (y + 0.5) * pixel));
    const [di, dj, dk] = difference(voxelAt(1, 0), voxelAt(0, 0));
    const rgba = [...rgb, 255];

    for (let y = 0; y < image.height; y++) {
      const [i, j, k] = voxelAt(0, y);
      for (let x = 0; x < image.width; x++) {
        const inside = this.holdsVoxel(Math.round(i + x * di), Math.round(j + x * dj), Math.round(k + x * dk));
        if (inside) image.data.set(rgba, 4 * (y * image.width + x));
      }
    }
  }

  #voxelAt(point) {
    return applyAffine(this.toVoxel, point).map(Math.round);
  }
}

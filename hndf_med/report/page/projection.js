const LETTERING_ROOM_PX = [44, 56]; // across and up, both edges together

/** The magnification, in pixels a millimetre, at which `extentMm` (across and up) fits a panel with its lettering. */
function fittingScale({ width, height }, extentMm) {
  return Math.min((width - LETTERING_ROOM_PX[0]) / extentMm[0], (height - LETTERING_ROOM_PX[1]) / extentMm[1]);
}

/** An orthographic map from the patient to a panel of `width` by `height` pixels, with `centre` in its middle. */
class Projection {
  constructor({ width, height, axes, centre, perMm }) {
    Object.assign(this, { width, height, axes, centre, perMm });
  }

  /** Pixels from the left, pixels from the top, and millimetres towards the viewer. */
  toScreen(point) {
    const [right, up, towards] = this.axes;
    const offset = difference(point, this.centre);
    return [
      this.width / 2 + this.perMm * dot(offset, right),
      this.height / 2 - this.perMm * dot(offset, up),
      dot(offset, towards),
    ];
  }

  /** The point under a pixel, in the plane of the centre. */
  toPatient(x, y) {
    const [right, up] = this.axes;
    const across = along(this.centre, right, (x - this.width / 2) / this.perMm);
    return along(across, up, (this.height / 2 - y) / this.perMm);
  }

  shows(point) {
    const [x, y] = this.toScreen(point);
    return x >= 0 && y >= 0 && x <= this.width && y <= this.height;
  }

  /** The same view with `density` times as many pixels each way. */
  refined(density) {
    const width = Math.round(this.width * density);
    const height = Math.round(this.height * density);
    return new Projection({ ...this, width, height, perMm: this.perMm * density });
  }

  /** The view through the single pixel at (x, y). Drawing it casts one ray. */
  pixel(x, y) {
    return new Projection({ ...this, width: 1, height: 1, centre: this.toPatient(x, y) });
  }
}

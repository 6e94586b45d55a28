const DRAG_FROM_PX = 4; // a press that moves less is a click
const SMOOTH_DENSITY = 2; // pixels of a picture at rest to one of the page

/** A panel of two canvases, a picture and an overlay for lettering, that tells clicks from drags. */
class Screen {
  #picture = html("canvas");
  #overlay = html("canvas");
  #press; // while a button is down: where the pointer last was, and whether it has begun to drag

  /** Places are in pixels from the panel's top left: onClick(x, y), onHover(x, y), onDrag(dx, dy, event). */
  constructor(kind, { onResize, onClick, onDrag, onWheel, onHover, onLeave }) {
    this.element = box(`screen ${kind}`, this.#picture, this.#overlay);
    new ResizeObserver(onResize).observe(this.element);

    const { element } = this;
    element.onwheel = onWheel;
    element.onpointerleave = onLeave;
    element.oncontextmenu = (event) => event.preventDefault(); // the right button drags
    element.onpointercancel = () => (this.#press = undefined);

    element.onpointerdown = (event) => {
      element.setPointerCapture(event.pointerId);
      this.#press = { place: this.placeOf(event), dragging: false };
    };

    element.onpointermove = (event) => {
      if (this.#press) this.#drag(event, onDrag);
      else onHover?.(...this.placeOf(event));
    };

    element.onpointerup = (event) => {
      const clicked = this.#press && !this.#press.dragging && event.button === 0;
      this.#press = undefined;
      if (clicked) onClick(...this.placeOf(event));
      onHover?.(...this.placeOf(event));
    };
  }

  /** Both are zero while the panel is hidden. */
  get size() {
    return { width: this.element.clientWidth, height: this.element.clientHeight };
  }

  placeOf(event) {
    const { left, top } = this.element.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  showImage(image) {
    putImage(this.#picture, image);
  }

  /** Letter the overlay afresh, and return its pen for further marks. */
  annotate(projection, texts) {
    const density = onPaper() ? FIGURE_DENSITY : devicePixelRatio;
    this.#overlay.width = projection.width * density;
    this.#overlay.height = projection.height * density;

    const pen = this.#overlay.getContext("2d");
    pen.scale(density, density);
    const { color, backgroundColor } = getComputedStyle(this.element);
    setInk(pen, color, backgroundColor);
    drawLettering(pen, projection, texts);
    return pen;
  }

  #drag(event, onDrag) {
    const place = this.placeOf(event);
    const dx = place[0] - this.#press.place[0];
    const dy = place[1] - this.#press.place[1];
    if (!this.#press.dragging && Math.hypot(dx, dy) < DRAG_FROM_PX) return;

    this.#press = { place, dragging: true };
    onDrag(dx, dy, event);
  }
}

function putImage(canvas, image) {
  canvas.width = image.width;
  canvas.height = image.height;
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

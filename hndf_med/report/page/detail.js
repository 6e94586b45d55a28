/** One case: its reasons, its mesh in a choice of colours, and its slices. */
class CaseDetail {
  #heading = html("h3");
  #reasons = html("ul", { class: "message" });
  #note = note("");
  #viewer = new Viewer((point) => this.#slices.moveTo(point));
  #toDropped = button("Dropped piece", () => this.#slices.moveTo(this.#case.dropped.inside));
  #slices = new Slices([this.#toDropped]);
  #controls;
  #colourings;
  #colouring;
  #case;

  /** `scale`, if there is one, colours the cases' values. `reference` is the view whose positions can colour them. */
  constructor(scale, reference) {
    const byPosition = positionPaint(reference.mesh);
    const byValue = ({ values, unseen }) => {
      const paint = valuePaint(values, scale);
      return unseen ? withUnseen(paint, unseen) : paint;
    };
    this.#colourings = [
      ...(scale ? [{ name: scale.name, paint: byValue }] : []),
      { name: "Plain", paint: () => plainPaint() },
      { name: `${reference.title} position`, paint: () => byPosition, beside: { ...reference, paint: byPosition } },
    ];
    this.#colouring = this.#colourings[0];

    const toLargest = scale && button(`Largest ${scale.name.toLowerCase()}`, () => this.#goToLargest());
    const colourChoice = choices(this.#colourings.map(({ name }) => name), (index) => {
      this.#colouring = this.#colourings[index];
      this.#paint();
    });
    this.#controls = box("controls", box("choices", toLargest), colourChoice);

    const top = box("toolbar", this.#heading, this.#controls);
    const mesh = box("stack together", top, this.#reasons, this.#viewer.element);
    this.element = box("stack detail", mesh, this.#slices.element, this.#note);
  }

  /** `shown` is what `readCase` gives. */
  show(shown) {
    const { name, reasons, mesh, mask, dropped } = shown;
    this.#case = shown;
    this.#heading.textContent = name;
    this.#reasons.replaceChildren(...listItems(reasons));
    this.#note.textContent = shown.note;
    this.#controls.hidden = !mesh;
    this.#viewer.element.hidden = !mesh;
    this.#toDropped.hidden = !dropped;

    this.#viewer.mark(undefined);
    if (mesh) this.#paint();

    const point = mask && (dropped?.large ? dropped.inside : mesh.point(this.#largestVertex()));
    this.#slices.show({ mesh, mask, dropped, point });
  }

  #paint() {
    const { name, mesh, dropped } = this.#case;
    const { paint, beside } = this.#colouring;
    const view = { mesh, paint: paint(this.#case), pieces: dropped ? [dropped] : [] };
    this.#viewer.show(beside ? [view, beside] : [view], { title: `${name}: ${this.#colouring.name}` });
  }

  /** Where the values are furthest from zero, within the scan. */
  #largestVertex() {
    const { values, unseen } = this.#case;
    return bestIndex(values.length, (vertex) => (unseen?.[vertex] > 0.5 ? 0 : Math.abs(values[vertex])));
  }

  #goToLargest() {
    const vertex = this.#largestVertex();
    this.#viewer.face(vertex);
    this.#slices.moveTo(this.#case.mesh.point(vertex));
  }
}

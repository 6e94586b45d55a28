const SUSPECT_SCALE = { name: "Suspect", unit: "", limit: 1, legend: "How likely it is that the input is wrong there." };

/** One case: its reasons, its mesh in a choice of colours, the patient's other organs, and its slices. */
class CaseDetail {
  #heading = html("h3");
  #reasons = html("ul", { class: "message" });
  #note = note("");
  #viewer = new Viewer((point, piece) => this.#pick(point, piece));
  #toDropped = button("Dropped piece", () => this.#slices.moveTo(this.#case.dropped.inside));
  #slices = new Slices([this.#toDropped]);
  #controls;
  #colourings;
  #colouring;
  #case;
  #openRow;

  /** `scale`, if there is one, colours the cases' values. `openRow` is given the row of an organ that is clicked. */
  constructor({ scale, reference_name: referenceName, hasSuspect }, openRow) {
    this.#openRow = openRow;
    const byPosition = ({ reference }) => positionPaint(reference.mesh);
    const onReference = (shown) => ({ mesh: shown.reference.mesh, paint: byPosition(shown), title: referenceName });
    const byValue = ({ values, unseen }) => {
      const paint = valuePaint(values, scale);
      return unseen ? withUnseen(paint, unseen) : paint;
    };
    const bySuspect = ({ suspect }) => valuePaint(suspect, SUSPECT_SCALE);
    this.#colourings = [
      ...(scale ? [{ name: scale.name, paint: byValue }] : []),
      ...(hasSuspect ? [{ name: SUSPECT_SCALE.name, paint: bySuspect }] : []),
      { name: "Plain", paint: ({ reference }) => plainPaint(reference.rgb) },
      { name: `${referenceName} position`, paint: byPosition, beside: onReference },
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

  /** `shown` is what `readCase` gives, with the patient's `neighbours`, and the organs that are `lacking`. */
  show(shown) {
    const { name, organ, reasons, mesh, mask, dropped, neighbours, lacking } = shown;
    this.#case = shown;
    this.#heading.textContent = [name, organ].filter(Boolean).join(", ");
    this.#reasons.replaceChildren(...listItems(reasons));
    this.#note.textContent = `${lacking.length ? `No mesh for: ${lacking.join(", ")}. ` : ""}${shown.note}`;
    this.#controls.hidden = !mesh;
    this.#viewer.element.hidden = !mesh && !neighbours.length;
    this.#toDropped.hidden = !dropped;

    this.#viewer.mark(undefined);
    if (mesh) this.#paint();
    else if (neighbours.length) this.#viewer.show([{ ...neighbours[0], pieces: neighbours.slice(1) }], { title: name });

    const point = mask && (dropped?.large ? dropped.inside : mesh.point(this.#firstLook()));
    this.#slices.show({ ...shown, point });
  }

  #paint() {
    const { mesh, dropped, reference } = this.#case;
    const { name, paint, beside } = this.#colouring;
    const view = { mesh, paint: paint(this.#case), pieces: dropped ? [dropped] : [], numbers: reference.numbers };
    const second = beside ? { ...beside(this.#case), numbers: reference.numbers } : this.#amongNeighbours();
    this.#viewer.show(second ? [view, second] : [view], { title: `${this.#heading.textContent}: ${name}` });
  }

  /** The view of all the patient's organs, if there are others. */
  #amongNeighbours() {
    const { mesh, organ, neighbours, reference: { rgb, numbers } } = this.#case;
    const own = { mesh, paint: plainPaint(rgb), key: { rgb, label: organ }, numbers };
    return neighbours.length ? { ...own, pieces: neighbours, title: "All organs", ownScale: true } : undefined;
  }

  #pick(point, piece) {
    if (piece.row === undefined) this.#slices.moveTo(point);
    else this.#openRow(piece.row);
  }

  /** The middle of what was inferred, if anything was, and else the largest value. */
  #firstLook() {
    const { mesh, unseen, suspect } = this.#case;
    if (!unseen || !suspect) return this.#largestVertex();

    const inferred = [...unseen.keys()].filter((vertex) => unseen[vertex] > 0.5);
    const sum = inferred.reduce((total, vertex) => along(total, mesh.point(vertex), 1), [0, 0, 0]);
    const middle = scaled(sum, 1 / inferred.length);
    const closeness = (at) => -Math.hypot(...difference(mesh.point(inferred[at]), middle));
    return inferred[bestIndex(inferred.length, closeness)] ?? this.#largestVertex();
  }

  /** Where the values are furthest from zero, among the vertices that were seen. */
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

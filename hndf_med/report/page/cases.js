const ARROW_STEPS = { ArrowDown: 1, ArrowUp: -1 };

/** By a case's name, a function that shows it. */
const caseOpeners = new Map();

/** A table of cases beside the selected one. A case is unpacked only when it is selected. */
async function casesSection({ table: content, cases, references, ...colouring }) {
  const shapes = await Promise.all(references.map(readReference));
  const hasSuspect = cases.some(({ suspect }) => suspect);
  const detail = new CaseDetail({ ...colouring, hasSuspect }, (row) => table.select(row));

  /** The other organs of a row's patient. */
  const siblingsOf = (row) => [...cases.keys()].filter((at) => at !== row && cases[at].name === cases[row].name);

  const showCase = latestOnly(async (row) => {
    detail.element.ariaBusy = true;
    const siblings = siblingsOf(row);
    const meshed = siblings.filter((other) => cases[other].vertices);
    detail.show({
      ...(await readCase(cases[row], shapes[cases[row].reference])),
      neighbours: await Promise.all(meshed.map((at) => readOrgan(cases[at], shapes[cases[at].reference], at))),
      lacking: siblings.filter((other) => !cases[other].vertices).map((other) => cases[other].organ),
    });
    detail.element.ariaBusy = false;
  });
  const table = new Table({ ...content, reasons: cases.map(({ reasons }) => reasons) }, showCase);
  const element = box("split", detail.element, table.element);

  // Backwards, so that a patient's first row is the one that opens.
  [...cases.entries()].reverse().forEach(([row, { name }]) => caseOpeners.set(name, () => {
    table.select(row);
    element.closest("section").scrollIntoView();
    detail.element.scrollIntoView({ block: "nearest" }); // under a wide table, it may still be out of sight
  }));

  addEventListener("keydown", (event) => {
    const step = ARROW_STEPS[event.key];
    if (!step || event.target.type === "range" || !fillsWindow(element)) return;
    event.preventDefault();
    table.selectNext(step);
  });

  const firstWithMesh = cases.findIndex(({ vertices }) => vertices);
  table.select(Math.max(firstWithMesh, 0));
  return element;
}

/** A report.cases.PackedReference: its mesh and colour, and the readers of the cases that share its triangles. */
async function readReference({ rgb, topology, vertices, numbers }) {
  const readers = await readTopology(topology);
  return { ...readers, rgb, numbers, mesh: await readers.readMesh(vertices) };
}

/** One of a patient's other organs, as a piece for the viewer. */
async function readOrgan({ organ, vertices }, { readMesh, rgb }, row) {
  return { mesh: await readMesh(vertices), paint: plainPaint(rgb), key: { rgb, label: organ }, large: true, row };
}

/** A report.cases.PackedCase, with the parts that it has unpacked. */
async function readCase(packed, reference) {
  const { readField, readMesh } = reference;
  return {
    ...packed,
    reference,
    mesh: packed.vertices && (await readMesh(packed.vertices)),
    values: packed.values && (await readField(packed.values)),
    unseen: packed.unseen && (await readField(packed.unseen)),
    suspect: packed.suspect && (await readField(packed.suspect)),
    mask: packed.mask && (await readMask(packed.mask)),
    unseenMask: packed.unseen_mask && (await readMask(packed.unseen_mask)),
    dropped: packed.dropped && (await readPieces(packed.dropped)),
  };
}

/** Whether `element` is what the reader is looking at: half of it shows, or it takes half of the window. */
function fillsWindow(element) {
  const { top, bottom, height } = element.getBoundingClientRect();
  const inSight = Math.min(bottom, innerHeight) - Math.max(top, 0);
  return inSight >= Math.min(height, innerHeight) / 2;
}

/** Make each chart's dot open its case. */
function linkDotsToCases() {
  for (const dot of document.querySelectorAll("[data-case]")) {
    const open = caseOpeners.get(dot.dataset.case);
    if (open) fill(dot, { class: "opens", onclick: open }, []);
  }
}

const ARROW_STEPS = { ArrowDown: 1, ArrowUp: -1 };

/** By a case's name, a function that shows it. */
const caseOpeners = new Map();

/** A table of cases beside the selected one. A case is unpacked only when it is selected. */
async function casesSection({ table: content, cases, topology, reference, reference_name: referenceName, scale }) {
  const readers = await readTopology(topology);
  const detail = new CaseDetail(scale, { mesh: await readers.readMesh(reference), title: referenceName });

  const showCase = latestOnly(async (index) => {
    detail.element.ariaBusy = true;
    detail.show(await readCase(cases[index], readers));
    detail.element.ariaBusy = false;
  });
  const table = new Table({ ...content, reasons: cases.map(reasonsOf) }, showCase);
  const element = box("split", detail.element, table.element);

  cases.forEach(({ name }, index) => caseOpeners.set(name, () => {
    table.select(index);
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

const reasonsOf = ({ message, warnings }) => [message, ...warnings].filter(Boolean);

/** A report.sections.PackedCase, with the parts that it has unpacked. */
async function readCase(packed, { readField, readMesh }) {
  return {
    name: packed.name,
    note: packed.note,
    reasons: reasonsOf(packed),
    mesh: packed.vertices && (await readMesh(packed.vertices)),
    values: packed.values && (await readField(packed.values)),
    unseen: packed.unseen && (await readField(packed.unseen)),
    mask: packed.mask && (await readMask(packed.mask)),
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

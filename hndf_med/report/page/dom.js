// Small building blocks. Strings only ever become text nodes, so a case's name cannot become markup.

/** Attributes that start with "on" are handlers. Children may be lists, and those that are false are left out. */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const box = (kind, ...children) => html("div", { class: kind }, ...children);
const note = (text) => html("p", { class: "note" }, text);
const button = (label, onclick) => html("button", { type: "button", onclick }, label);
const listItems = (texts) => texts.map((text) => html("li", {}, text));

/** Buttons of which one is pressed, the first to begin with. */
function choices(labels, onChoose) {
  const buttons = labels.map((label, index) => button(label, () => {
    press(index);
    onChoose(index);
  }));

  function press(chosen) {
    buttons.forEach((each, index) => each.setAttribute("aria-pressed", index === chosen));
  }

  press(0);
  return box("choices", buttons);
}

/** Buttons that call `zoomBy` with `step` or with its reciprocal. */
function zoomButtons(step, zoomBy) {
  const zoomIn = html("button", { type: "button", title: "Zoom in", onclick: () => zoomBy(step) }, "+");
  const zoomOut = html("button", { type: "button", title: "Zoom out", onclick: () => zoomBy(1 / step) }, "−");
  return box("choices", zoomIn, zoomOut);
}

/** A row of report.sections.Fact. */
function factList(facts) {
  const entry = ({ label, value, tone }) => box(tone, html("dt", {}, label), html("dd", {}, value));
  return html("dl", { class: "facts" }, facts.map(entry));
}

/** Run `work` after the calls before it, and skip it if a later call is already waiting. */
function latestOnly(work) {
  let queue = Promise.resolve();
  let newest = 0;

  return (...values) => {
    const ticket = ++newest;
    queue = queue.then(() => ticket === newest && work(...values)).catch(reportError);
    return queue;
  };
}

const CONTENTS_FROM_SECTIONS = 5; // fewer are found by scrolling

const report = JSON.parse(document.getElementById("content").textContent);

/** A link to the section with this title, or the bare text if there is none. */
function sectionLink(title, text = title) {
  const index = report.sections.findIndex((section) => section.title === title);
  return index < 0 ? text : html("a", { href: `#section-${index}` }, text);
}

/** A report.sections.Statement. */
function statementElement({ text, detail, tone, section }) {
  return html("li", { "data-tone": tone }, html("p", {}, sectionLink(section, text)), detail && note(detail));
}

/** By kind, what draws a section from its content and its title. */
const SECTIONS = {
  conclusion: ({ statements }) => html("ul", { class: "findings" }, statements.map(statementElement)),
  cases: casesSection,
  modes: modesSection,
  maps: mapsSection,
  table: (content) => new Table(content).element,
  charts: ({ charts }) => box("charts", charts.map(chart)),
  picture: ({ png, alt }) => html("img", { src: `data:image/png;base64,${png}`, alt }),
};

async function sectionElement({ kind, title, note: text, content }, index) {
  const body = await SECTIONS[kind](content, title);
  const attributes = { id: `section-${index}`, "data-kind": kind };
  return html("section", attributes, html("h2", {}, title), text && note(text), body);
}

const heading = box("", html("h1", {}, report.title), note(report.subtitle));
document.body.append(html("header", {}, heading, factList(report.facts)));

for (const [index, section] of report.sections.entries()) {
  document.body.append(await sectionElement(section, index));
}

if (report.sections.length >= CONTENTS_FROM_SECTIONS) {
  const links = report.sections.slice(1).map(({ title }) => sectionLink(title));
  document.querySelector("section").after(html("nav", { "aria-label": "Contents" }, links));
}

linkDotsToCases();
document.body.append(html("footer", {}, report.footer));

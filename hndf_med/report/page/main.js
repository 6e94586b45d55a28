const SECTIONS = {
  conclusion: ({ findings }) => html("ul", {}, findings.map(({ text }) => html("li", {}, text))),
  cases: casesSection,
  modes: modesSection,
  maps: mapsSection,
  table: (content) => table(content).element,
  charts: ({ charts }) => box("charts", charts.map(chart)),
  picture: ({ png, alt }) => html("img", { src: `data:image/png;base64,${png}`, alt }),
};

const page = JSON.parse(document.getElementById("content").textContent);
document.body.append(
  html("header", {}, box("", html("h1", {}, page.title), html("p", { class: "note" }, page.subtitle)), facts(page.facts)));
for (const { kind, title, note, content } of page.sections) {
  document.body.append(html("section", { "data-kind": kind },
    html("h2", {}, title), note && html("p", { class: "note" }, note), await SECTIONS[kind](content)));
}
document.body.append(html("footer", {}, page.footer));

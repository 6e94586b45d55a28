// A legend is {ramp, ticks, text, keys}. A tick is {share, label}, and a key is {rgb, label, line}.

const withKeys = (legend, keys) => ({ ...legend, keys: [...(legend.keys ?? []), ...keys] });

function legendElement({ ramp, ticks, text, keys = [] }) {
  return box("legend", ramp && colourBar(ramp, ticks), text && html("span", {}, text), keys.map(keyElement));
}

function colourBar(ramp, ticks) {
  // Each label is moved back by its own share, so that those at the ends stay under the bar.
  const placed = (share) => `left: ${100 * share}%; translate: ${-100 * share}%`;
  const tick = ({ share, label }) => html("span", { style: placed(share) }, label);
  const gradient = `background: linear-gradient(90deg, ${ramp.map(cssColour)})`;
  return box("colour-bar", html("div", { class: "ramp", style: gradient }), box("ticks", ticks.map(tick)));
}

function keyElement({ rgb, label, line }) {
  const swatch = html("span", { class: line ? "swatch line" : "swatch", style: `background: ${cssColour(rgb)}` });
  return html("span", {}, swatch, label);
}

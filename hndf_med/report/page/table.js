const FILTER_FROM_ROWS = 13; // a shorter table is read at a glance, unless it lists cases
const TONES = ["ok", "warning", "failed"];
const LONG_WORD = /\S{17,}/; // may be broken anywhere, so that it pushes no column out of sight
const NATURAL_ORDER = new Intl.Collator(undefined, { numeric: true });

const searchable = (text) => text.toLowerCase().replaceAll("−", "-").replace(/\s+/g, " ").trim();

/** A table that can be sorted and filtered. Each row is a `tbody`: its cells, and under them its reasons. */
class Table {
  #values;
  #rows;
  #texts; // all that each row shows, for the filter
  #headings;
  #grid;
  #scroller;
  #search = html("input", { type: "search", placeholder: "Filter", "aria-label": "Filter the table" });
  #matches = html("p", { class: "note", role: "status" });
  #selected;
  #onSelect;

  /** Rows stay in the order given until a heading is clicked. With `onSelect`, one of them can be selected. */
  constructor({ columns, rows, reasons = [] }, onSelect) {
    this.#values = rows;
    this.#onSelect = onSelect;
    this.#rows = rows.map((values, index) => tableRow(values, columns, reasons[index] ?? []));
    this.#texts = this.#rows.map((row) => searchable(shownTexts(row).join(" ")));
    if (onSelect) this.#rows.forEach((row, index) => (row.onclick = () => this.select(index)));

    this.#headings = columns.map((column, index) =>
      html("th", { class: cellKind(column, column.label) }, button(column.label, () => this.#sortBy(index))));
    const head = html("thead", {}, html("tr", {}, this.#headings));
    this.#grid = html("table", { class: onSelect ? "selectable" : "" }, head, this.#rows);
    this.#scroller = html("div", { class: "scroll", tabindex: 0 }, this.#grid);

    this.#search.oninput = () => this.#filter();
    const filtered = onSelect || rows.length >= FILTER_FROM_ROWS;
    this.element = box("stack list", filtered && this.#search, this.#matches, this.#scroller);
  }

  /** Select the row that was given at `index`, and bring it into sight. */
  select(index) {
    const row = this.#rows[index];
    this.#selected?.removeAttribute("aria-selected");
    this.#selected = row;
    row.setAttribute("aria-selected", true);

    if (row.hidden) {
      this.#search.value = "";
      this.#filter();
    }
    this.#scrollTo(row);
    this.#onSelect(index);
  }

  /** Select the row that is shown `step` rows below the selected one, if there is one. */
  selectNext(step) {
    const shown = this.#shown;
    const next = shown[shown.indexOf(this.#selected) + step];
    if (next) this.select(this.#rows.indexOf(next));
  }

  get #shown() {
    return [...this.#grid.tBodies].filter((row) => !row.hidden);
  }

  /** Only the table scrolls. `scrollIntoView` would move the page too, and take the mesh out of sight. */
  #scrollTo(row) {
    const { top, bottom } = row.getBoundingClientRect();
    const frame = this.#scroller.getBoundingClientRect();
    const above = frame.top + this.#grid.tHead.offsetHeight - top;
    const below = bottom - frame.bottom;
    this.#scroller.scrollTop += above > 0 ? -above : Math.max(below, 0);
  }

  /** Empty cells go last, either way. */
  #sortBy(column) {
    const heading = this.#headings[column];
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const each of this.#headings) each.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";

    const order = [...this.#values.keys()].sort((i, j) => {
      const a = this.#values[i][column];
      const b = this.#values[j][column];
      if (a === null || b === null) return (a === null) - (b === null);
      return sign * (typeof a === "number" ? a - b : NATURAL_ORDER.compare(a, b));
    });
    this.#grid.append(...order.map((index) => this.#rows[index]));
  }

  #filter() {
    const wanted = searchable(this.#search.value);
    this.#rows.forEach((row, index) => (row.hidden = !this.#texts[index].includes(wanted)));

    const count = this.#shown.length;
    const verdict = count ? `Showing the ${count} of ${this.#rows.length} with` : "Nothing matches";
    this.#matches.textContent = wanted && `${verdict} “${this.#search.value.trim()}”.`;
    if (this.#selected?.hidden) this.selectNext(1);
  }
}

function tableRow(values, columns, reasons) {
  const cells = values.map((value, index) => tableCell(value, columns[index]));
  const why = html("td", { colspan: columns.length }, html("ul", {}, listItems(reasons)));
  return html("tbody", {}, html("tr", {}, cells), reasons.length && html("tr", { class: "reasons" }, why));
}

/** `value` is a number, a text or nothing. `column` is a report.sections.Column. */
function tableCell(value, column) {
  const text = typeof value === "number" ? numberText(value, column) : value ?? "";
  const cell = html("td", { class: cellKind(column, text) }, text);
  if (column.key === "status" && TONES.includes(value)) cell.classList.add(value);
  if (column.mark_above !== null && value > column.mark_above) cell.classList.add("marked");
  return cell;
}

function numberText(value, { digits, p_value: isPValue }) {
  const smallest = 10 ** -digits;
  return isPValue && value < smallest ? `< ${fixed(smallest, digits)}` : fixed(value, digits);
}

function cellKind(column, text) {
  return `${column.digits === null ? "" : "number"} ${LONG_WORD.test(text) ? "long" : ""}`;
}

function shownTexts(row) {
  return [...row.querySelectorAll("td:not(:has(li)), li")].map((element) => element.textContent);
}

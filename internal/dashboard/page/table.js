// A table that sorts, filters, and shows a long list a part at a time.
import { $, h, show } from "./dom.js";
import { byName, whole } from "./format.js";
import { withCode } from "./widgets.js";

// A column is {head, kind, value, cell}. kind has its CSS classes. value(row) is
// what sorts and filters, and is also what shows unless there is a cell(row).
export class Table {
  #rows = [];
  #limit;
  #sorted = null;
  #descending = false;

  constructor(section, columns, { empty, first = 8 }) {
    Object.assign(this, { columns, empty, first, label: $("h2", section).textContent });
    this.node = $(".table", section);
    this.search = $("input[type=search]", section);
    this.#limit = first;
    this.search?.addEventListener("input", () => this.#draw());
    this.node.addEventListener("click", (event) => this.#click(event.target.closest("button")));
  }

  update(rows) {
    this.#rows = rows;
    this.#draw();
  }

  // matching keeps the rows that have every word of the filter.
  matching(rows) {
    const words = this.search?.value.toLowerCase().match(/\S+/g);
    if (!words) return rows;
    return rows.filter((row) => {
      const text = this.columns.map((c) => c.value(row)).filter((v) => typeof v === "string").join(" ").toLowerCase();
      return words.every((word) => text.includes(word));
    });
  }

  #click(button) {
    if (!button) return;
    const column = this.columns[button.dataset.column];
    if (column) {
      this.#descending = column === this.#sorted ? !this.#descending : column.kind.includes("number");
      this.#sorted = column;
    } else {
      this.#limit = this.#limit < this.matching(this.#rows).length ? this.#limit + 100 : this.first;
    }
    this.#draw();
  }

  #order(rows) {
    if (!this.#sorted) return rows;
    const { value } = this.#sorted;
    const compare = (a, b) => (typeof a === "string" ? byName(a, b) : a - b);
    return rows.toSorted((a, b) => compare(value(a), value(b)) * (this.#descending ? -1 : 1));
  }

  #draw() {
    const rows = this.#order(this.matching(this.#rows));
    if (rows.length === 0) {
      show(this.node, h("p", { class: "empty" }, this.#rows.length ? "Nothing matches the filter." : withCode(this.empty)));
      return;
    }
    const head = (c, i) => h("th", { class: c.kind, scope: "col", "aria-sort": c === this.#sorted && (this.#descending ? "descending" : "ascending") },
      h("button", { type: "button", "data-column": i }, c.head));
    const line = (row) => h("tr", {}, this.columns.map((c) => h("td", { class: c.kind }, (c.cell ?? c.value)(row))));
    const hidden = rows.length - this.#limit;
    show(this.node,
      h("div", { class: "scroll" }, h("table", { "aria-label": this.label },
        h("thead", {}, h("tr", {}, this.columns.map(head))), h("tbody", {}, rows.slice(0, this.#limit).map(line)))),
      rows.length > this.first && h("button", { type: "button", class: "more" }, hidden > 0 ? `Show more (${whole(hidden)} left)` : "Show fewer"));
  }
}

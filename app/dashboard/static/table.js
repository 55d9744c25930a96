// A sortable, paginated table. A column is { title, value(row), cell(row) }, with `value`, `cell` or both.

import { setChildren, h, formatValue } from "./dom.js";

const PAGE_SIZE = 15;

let isPrinting = false;
for (const type of ["beforeprint", "afterprint"])
  addEventListener(type, () => {
    isPrinting = type === "beforeprint";
    document.querySelectorAll(".paginated").forEach((table) => table.renderPage());
  });

export const createTableState = () => ({ page: 0, sortIndex: null, sortDirection: 1 });

// Returns { element, show(rows, columns) }. `state` holds the page and the sort order, and `onSort` follows a sort.
export function createTable(label, columns = [], { state = createTableState(), onSort } = {}) {
  let rows = [],
    renderedTitles,
    renderedCells;
  const [headerRow, body] = [h("tr"), h("tbody")];
  const rangeLabel = h("span.soft", { "aria-live": "polite" });
  const createPageButton = (text, step) =>
    h("button", { type: "button", onclick: () => ((state.page += step), renderPage()) }, text);
  const [previousButton, nextButton] = [createPageButton("Previous", -1), createPageButton("Next", 1)];
  const pager = h("div.row.spread", rangeLabel, h("div.row", previousButton, nextButton));

  function sortByColumn(index) {
    state.sortDirection = index === state.sortIndex ? -state.sortDirection : 1;
    [state.sortIndex, state.page] = [index, 0];
    renderPage();
    onSort?.();
  }

  function compareRows(first, second) {
    const [a, b] = [first, second].map((row) => columns[state.sortIndex].value(row));
    return a == null || b == null ? (a == null) - (b == null) : state.sortDirection * ((a > b) - (a < b));
  }

  function createHeader({ title, value }, index) {
    const content = value ? h("button", { type: "button", onclick: () => sortByColumn(index) }, title) : title;
    return h("th", { scope: "col" }, content);
  }

  function createCell(column, row) {
    const value = column.value?.(row);
    return h("td", { title: value }, column.cell ? column.cell(row) : formatValue(value));
  }

  function renderHeaders() {
    const titles = JSON.stringify(columns.map(({ title }) => title));
    if (titles !== renderedTitles) {
      if (renderedTitles) state.sortIndex = null;
      setChildren(headerRow, columns.map(createHeader));
      renderedTitles = titles;
    }
    const order = state.sortDirection > 0 ? "ascending" : "descending";
    [...headerRow.children].forEach((header, index) => (header.ariaSort = index === state.sortIndex ? order : null));
  }

  // The rows are replaced only if they have changed, which preserves the focus and the text selection.
  function renderRows(visibleRows) {
    const createRow = (row) =>
      h(
        "tr",
        columns.map((column) => createCell(column, row)),
      );
    const elements = visibleRows.map(createRow);
    const cells = JSON.stringify([visibleRows.map(({ id }) => id), elements.map((element) => element.innerHTML)]);
    if (cells === renderedCells) return;
    const listControls = () => [...body.querySelectorAll("a, button, input")];
    const focusedMarkup = listControls().find((control) => control === document.activeElement)?.outerHTML;
    setChildren(body, elements);
    renderedCells = cells;
    listControls()
      .find((control) => control.outerHTML === focusedMarkup)
      ?.focus({ preventScroll: true });
  }

  function renderPage() {
    renderHeaders();
    state.page = Math.max(0, Math.min(state.page, Math.ceil(rows.length / PAGE_SIZE) - 1));
    const sortedRows = state.sortIndex === null ? rows : rows.toSorted(compareRows);
    const start = state.page * PAGE_SIZE,
      end = Math.min(start + PAGE_SIZE, rows.length);
    renderRows(isPrinting ? sortedRows : sortedRows.slice(start, end));
    rangeLabel.textContent = `${start + 1} to ${end} of ${rows.length}`;
    pager.hidden = isPrinting || rows.length <= PAGE_SIZE;
    previousButton.disabled = start === 0;
    nextButton.disabled = end === rows.length;
  }

  function show(latestRows, latestColumns = columns) {
    [rows, columns] = [latestRows, latestColumns];
    renderPage();
  }

  const grid = h("table", { "aria-label": label }, h("thead", headerRow), body);
  const element = Object.assign(h("div.stack.paginated", h("div.scroll", grid), pager), { renderPage });
  return { element, show };
}

// Returns the element of a table whose `rows` never change.
export function createStaticTable(label, columns, rows) {
  const table = createTable(label, columns);
  table.show(rows);
  return table.element;
}

// Returns a square table with `names` on both axes. `createCell(i, j)` returns the cell in row i and column j.
export function createMatrix(label, names, createCell) {
  const createHeader = (scope, name) => h("th", { scope, title: name }, String(name));
  const headerRow = h(
    "tr",
    h("td"),
    names.map((name) => createHeader("col", name)),
  );
  const rows = names.map((name, i) =>
    h(
      "tr",
      createHeader("row", name),
      names.map((_, j) => createCell(i, j)),
    ),
  );
  const table = h("table.matrix", { "aria-label": label }, h("thead", headerRow), h("tbody", rows));
  return h("div.scroll", { tabindex: 0 }, table);
}

// The list of jobs and models.

import { fetchJson, pollUntilDone } from "./api.js";
import {
  createBadge,
  createButton,
  createCard,
  createField,
  formatTime,
  formatValue,
  getDisplayName,
  h,
  setChildren,
  showNotification,
} from "./dom.js";
import { formatBestValue, getBestPoint, getSpentBudget, hasSeveralObjectives } from "./job-data.js";
import { loadPlotly } from "./plot.js";
import { createTable, createTableState } from "./table.js";

const PAGE_SIZE = 50;
const MAX_PAGE_SIZE = 200;

// This persists between pages, so that Back restores the view.
const listStates = Object.fromEntries(
  ["jobs", "models"].map((kind) => [kind, { query: "", itemLimit: PAGE_SIZE, table: createTableState() }]),
);

const buildNameColumn = (kind) => ({
  title: "Name",
  value: getDisplayName,
  cell: (item) => h("a", { href: `#/${kind}/${item.id}` }, getDisplayName(item)),
});
const STATUS_COLUMN = { title: "Status", value: (item) => item.status, cell: (item) => createBadge(item.status) };
const CREATED_COLUMN = {
  title: "Created",
  value: (item) => item.created_at,
  cell: (item) => formatTime(item.created_at),
};
const getGap = (job) => (hasSeveralObjectives(job) ? null : job.result?.gap);
const JOB_COLUMNS = [
  buildNameColumn("jobs"),
  STATUS_COLUMN,
  {
    title: "Budget spent",
    value: getSpentBudget,
    cell: (job) => [
      h("progress", { value: getSpentBudget(job), max: job.budget, "aria-hidden": true }),
      ` ${formatValue(getSpentBudget(job), 4)} / ${job.budget}`,
    ],
  },
  {
    title: "Best value",
    value: (job) => (hasSeveralObjectives(job) ? null : getBestPoint(job)?.value),
    cell: (job) =>
      hasSeveralObjectives(job) ? `Pareto front of ${job.result?.pareto_front?.length ?? 0}` : formatBestValue(job),
  },
  { title: "Gap", value: getGap, cell: (job) => formatValue(getGap(job), 2) },
  CREATED_COLUMN,
];
const MODEL_COLUMNS = [
  buildNameColumn("models"),
  STATUS_COLUMN,
  { title: "Predicts", value: (model) => model.target },
  CREATED_COLUMN,
];

// Searching and sorting apply to all items, so either loads every page.
function createList(kind, title, columns, emptyMessage, signal, ...controls) {
  const state = listStates[kind];
  let items = [],
    hasOlderItems = false,
    latestRequest;
  async function loadItems(itemLimit) {
    if (itemLimit <= state.itemLimit) return;
    state.itemLimit = itemLimit;
    await refreshItems();
  }
  const loadAllItems = () => loadItems(Infinity).catch((error) => signal.aborted || showNotification(error.message));
  const table = createTable(title, columns, { state: state.table, onSort: loadAllItems });
  const loadMoreButton = createButton("Load older", () => loadItems(state.itemLimit + PAGE_SIZE));
  const searchInput = h("input", { type: "search", value: state.query, placeholder: "name, ID or status" });
  searchInput.addEventListener("input", () => {
    state.query = searchInput.value;
    renderItems();
    loadAllItems();
  });
  const content = h(
    "div.stack",
    { hidden: true },
    h("div.row.spread.bottom", createField(`Search ${kind}`, searchInput), controls),
    table.element,
    loadMoreButton,
  );
  emptyMessage.hidden = true;

  function renderItems() {
    const words = state.query.toLowerCase().split(/\s+/);
    const isMatch = ({ name, id, status }) =>
      words.every((word) => `${name ?? ""} ${id} ${status}`.toLowerCase().includes(word));
    table.show(items.filter(isMatch));
    [content.hidden, emptyMessage.hidden, loadMoreButton.hidden] = [!items.length, items.length > 0, !hasOlderItems];
  }

  async function refreshItems() {
    const request = (latestRequest = Symbol());
    const [loadedItems, query] = [[], new URLSearchParams({ limit: Math.min(state.itemLimit, MAX_PAGE_SIZE) })];
    let page;
    do {
      page = await fetchJson(`${kind}?${query}`, { signal });
      loadedItems.push(...page.items);
      query.set("cursor", page.next);
    } while (page.next && loadedItems.length < state.itemLimit);
    if (request !== latestRequest) return;
    [items, hasOlderItems] = [loadedItems, page.next !== null];
    renderItems();
  }
  return {
    element: createCard(title, null, content, emptyMessage),
    refresh: refreshItems,
    countItems: () => items.length,
  };
}

function createJobList(signal) {
  const selectedJobIds = new Set();
  const compareButton = createButton(
    "Compare selected",
    () => (location.hash = `#/compare/${[...selectedJobIds].join("/")}`),
  );
  compareButton.disabled = true;
  function createCheckbox(job) {
    function toggleSelection({ target }) {
      if (target.checked) selectedJobIds.add(job.id);
      else selectedJobIds.delete(job.id);
      compareButton.disabled = selectedJobIds.size < 2;
    }
    const checkbox = h("input", {
      type: "checkbox",
      "aria-label": `Select ${getDisplayName(job)}`,
      onchange: toggleSelection,
    });
    return Object.assign(checkbox, { checked: selectedJobIds.has(job.id) });
  }
  const emptyMessage = h(
    "p.soft",
    "A job searches for the parameters that optimize a simulation's result. ",
    h("a", { href: "#/new-job" }, "Create a job."),
  );
  return createList(
    "jobs",
    "Jobs",
    [{ title: "", cell: createCheckbox }, ...JOB_COLUMNS],
    emptyMessage,
    signal,
    compareButton,
  );
}

export async function renderHomePage(main, signal) {
  const noModelsMessage = h(
    "p.soft",
    "A model is trained on a table, such as which runs converged, and predicts new rows. ",
    h("a", { href: "#/new-model" }, "Train a model."),
  );
  const lists = [createJobList(signal), createList("models", "Models", MODEL_COLUMNS, noModelsMessage, signal)];
  setChildren(
    main,
    h("h1", "Jobs and models"),
    lists.map((list) => list.element),
  );
  await pollUntilDone(
    signal,
    () => 2000 + 20 * Math.max(...lists.map((list) => list.countItems())),
    () => Promise.all(lists.map((list) => list.refresh())).then(() => setTimeout(loadPlotly, 100)),
  );
}

// Loads the list for the current view and filters, and keeps it up to date with other reviewers.
"use strict";

const POLL_MILLISECONDS = 2000;
const SEARCH_DELAY_MILLISECONDS = 200;

const state = {
  overview: { runs: [], problems: [] },
  filter: {}, // that the list was loaded with
  list: { items: [], page: 0, page_size: 0, total: 0 },
  row: null, // the row that the pane shows
  selected: new Map(), // by row id: [run, row, the last ledger entry on it that the reviewer saw]
};

const filterFields = $("filters").elements;
const isRowsView = () => state.filter.view === "rows";

async function loadOverview() {
  const overview = (state.overview = await get("/overview"));
  document.body.dataset.decimal = overview.decimal;
  for (const [name, values] of Object.entries(overview.choices)) {
    const select = filterFields[name];
    const chosen = select.value;
    if (select === document.activeElement) continue;
    const options = [...new Set([...values, chosen])].filter(Boolean).map((value) => new Option(value, value));
    fill(select, select.options[0], ...options).value = chosen;
  }
  const { runs } = overview;
  const waiting = runs.reduce((sum, run) => sum + run.waiting, 0);
  const failed = runs.filter((run) => !run.passed).length;
  const parts = [counted(runs.length, "run"), failed && `${count(failed)} failed`, `${counted(waiting, "row")} to decide`];
  $("totals").textContent = parts.filter(Boolean).join(" · ");
}

// `keep` is the id of a row that stays in the list whatever its decision. Its page is then the one loaded.
async function loadList({ filter = state.filter, page = state.list.page, keep = "" } = {}) {
  state.list = await get(filter.view === "rows" ? "/rows" : "/groups", { ...filter, page, keep });
  state.filter = filter;
  const { items, total, counts, group_title } = state.list;
  const first = state.list.page * state.list.page_size;
  document.body.dataset.view = filter.view;
  for (const [status, number] of Object.entries(counts)) $(`count-${status}`).textContent = count(number);
  $("tab-allowed").hidden = !counts.allowed && filter.status !== "allowed";
  $("group-filter").hidden = !filter.group;
  $("group-title").textContent = group_title;
  $("range").textContent = total ? `${count(first + 1)}–${count(first + items.length)} of ${count(total)}` : "";
  $("previous").disabled = !first;
  $("next").disabled = first + items.length >= total;
  fill($("items"), ...items.map(isRowsView() ? rowItem : groupCard));
  showRunCards();
  showListNotes();
  showSelection();
}

function showListNotes() {
  const { total, counts, other_outcomes } = state.list;
  const { status, search, rule, cause, reviewer } = state.filter;
  const earlier = state.overview.earlier_decisions;
  const isDone = status === "open" && !(search || rule || cause || reviewer);
  const showAll = step(() => changeFilter({ outcome: "all" }));
  fill(
    $("list-notes"),
    !total && make("p", { id: "empty" }, !isDone ? "No rows match." : counts.all ? "All these rows are decided." : "No rows wait."),
    other_outcomes > 0 &&
      make(
        "p",
        {},
        `Not listed: ${counted(other_outcomes, "flagged row")} that the rules dropped or passed on. `,
        make("button", { className: "link", onclick: showAll }, "Show all flagged rows"),
      ),
    earlier > 0 && make("p", { id: "earlier" }, `The ledger also keeps ${counted(earlier, "decision")} on rows of other runs.`),
  );
}

// Shows what others did, without taking the reviewer off the current row.
async function catchUp() {
  const row = state.row;
  await loadOverview();
  await loadList({ keep: row?.id });
  if (!row) return;
  if (listed(row.id)) return showLatestStatus();
  await choose(null);
  dropWaitingSteps();
  toast(`The run of ${row.name} was replaced or removed. Earlier decisions are kept. Choose a row to go on.`, "lasting");
}

async function poll() {
  const { version, message } = await get("/version").catch((error) => error);
  Object.assign($("stopped"), { hidden: Boolean(version), textContent: message });
  if (version && version !== state.overview.version && !isStepping) enqueue(catchUp);
  setTimeout(poll, POLL_MILLISECONDS);
}

async function turnPage(by, startsAtEnd = false) {
  if ($(by < 0 ? "previous" : "next").disabled) return;
  await loadList({ page: state.list.page + by });
  $("scroller").scrollTop = 0;
  if (isRowsView()) await choose(state.list.items.at(startsAtEnd ? -1 : 0));
}

// A selection outlives only a change of search or order, which help to find rows within it.
async function applyFilter(filter) {
  const changed = Object.keys(filter).filter((name) => filter[name] !== state.filter[name]);
  if (!changed.length) return;
  if (changed.some((name) => name !== "search" && name !== "order")) state.selected.clear();
  await loadList({ filter, page: 0 });
  $("scroller").scrollTop = 0;
  await choose(isRowsView() ? state.list.items[0] : null);
}

function setFilterFields(values) {
  for (const [name, value] of Object.entries(values)) filterFields[name].value = value;
}

// Each view and group is an entry in the browser's history, so that Back returns to the one before.
async function changeFilter(values = {}) {
  setFilterFields(values);
  if (filterFields.view.value !== "rows") filterFields.group.value = "";
  const filter = Object.fromEntries(new FormData($("filters")));
  const isNewPlace = state.filter.view && (filter.view !== state.filter.view || filter.group !== state.filter.group);
  history[isNewPlace ? "pushState" : "replaceState"]({ filter }, "");
  await applyFilter(filter);
}

onpopstate = ({ state: place }) =>
  enqueue(async () => {
    document.body.classList.toggle("reading", Boolean(place.isReading && state.row));
    setFilterFields(place.filter);
    await applyFilter(place.filter);
  });

let searchTimer;
function filterChanged({ target }) {
  clearTimeout(searchTimer);
  if (target === $("search")) searchTimer = setTimeout(step(changeFilter), SEARCH_DELAY_MILLISECONDS);
  else enqueue(changeFilter); // at once, or the next key could come before it
  if (target.matches("select")) target.blur(); // or the next shortcut would pick an option
}

$("filters").oninput = $("views").oninput = filterChanged;
$("filters").onsubmit = (event) => event.preventDefault();
$("more-filters").onclick = () => ($("more-filters").ariaExpanded = $("filters").classList.toggle("expanded"));
$("all-groups").onclick = step(() => changeFilter({ group: "" }));
$("previous").onclick = step(() => turnPage(-1));
$("next").onclick = step(() => turnPage(1));

addEventListener("DOMContentLoaded", () =>
  enqueue(async () => {
    await loadOverview();
    await changeFilter(history.state?.filter);
    poll();
    await askForName();
  }),
);

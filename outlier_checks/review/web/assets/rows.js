// The list of rows: which one is shown, and which ones are selected.
"use strict";

const listed = (id) => state.list.items.find((item) => item.id === id);
const rowPath = ([run, row]) => `/runs/${run}/rows/${row}`;
const isNarrowScreen = () => getComputedStyle($("more-filters")).display !== "none";

function rowItem(row) {
  const box = make("input", { type: "checkbox", ariaLabel: `Select ${row.name}`, onchange: step(() => toggle(row)) });
  const sharesName = state.list.items.some((other) => other !== row && other.name === row.name && other.run === row.run);
  const details = [state.overview.runs.length > 1 && row.run, sharesName && `row ${row.ref[1]}`, row.findings > 1 && `${row.findings} findings`];
  const title = make(
    "span",
    { className: "row-name" },
    make("b", {}, row.name),
    make("small", {}, details.filter(Boolean).join(" · ")),
    badge(row.status, row.by),
  );
  const button = make("button", { onclick: step(() => openRow(row)) }, title, make("span", { className: "reason" }, row.reason));
  return make("li", { className: "row", ariaCurrent: String(row.id === state.row?.id) }, make("label", {}, box), button);
}

// On a narrow screen the row covers the list, and Back uncovers it.
async function openRow(row) {
  await choose(row);
  if (!isNarrowScreen() || document.body.classList.contains("reading")) return;
  history.pushState({ filter: state.filter, isReading: true }, "");
  document.body.classList.add("reading");
}

// The row keeps the list's `ref`, so a decision that is newer than the list is never overruled unseen.
async function choose(row) {
  state.row = row ? { ...row, ...(await get(rowPath(row.ref))) } : null;
  for (const [at, item] of state.list.items.entries()) {
    const isCurrent = item.id === row?.id;
    $("items").children[at].ariaCurrent = String(isCurrent);
    if (isCurrent) $("items").children[at].scrollIntoView({ block: "nearest" });
  }
  if (!row && document.body.classList.contains("reading")) {
    document.body.classList.remove("reading");
    history.back();
  }
  showDetail();
  showButtons();
}

async function move(by) {
  if (!isRowsView()) return;
  const row = state.list.items[state.list.items.indexOf(listed(state.row?.id)) + by];
  await (row ? choose(row) : turnPage(by, by < 0));
}

// After a decision: stay on the row if it is still listed, or else go to the first one after it that is.
async function reloadAndAdvance() {
  const at = Math.max(state.list.items.indexOf(listed(state.row?.id)), 0);
  const [page, candidates] = [state.list.page, state.list.items.slice(at)];
  await loadOverview();
  await loadList();
  if (!isRowsView()) return;
  const { items } = state.list;
  const next = candidates.map((row) => listed(row.id)).find(Boolean);
  await choose(next ?? (state.list.page === page && items[at] ? items[at] : items.at(-1)));
}

function toggle(row) {
  if (!state.selected.delete(row.id)) state.selected.set(row.id, row.ref);
  showSelection();
}

function select(refs) {
  for (const ref of refs) state.selected.set(`${ref[0]}:${ref[1]}`, ref);
  showSelection();
}

function clearSelection() {
  state.selected.clear();
  showSelection();
}

const matchingRefs = async (filter) => (await get("/selection", filter)).refs;

function showSelection() {
  const { size } = state.selected;
  const ticks = isRowsView() ? state.list.items.map((row) => state.selected.has(row.id)) : [];
  $("items").querySelectorAll("input").forEach((box, at) => (box.checked = ticks[at]));
  $("select-page").checked = ticks.length > 0 && ticks.every(Boolean);
  $("selected").textContent = size ? `${count(size)} selected` : "Select page";
  Object.assign($("select-all"), { hidden: !size || size === state.list.total, textContent: `Select all ${count(state.list.total)}` });
  $("select-none").hidden = !size;
  document.body.classList.toggle("selecting", size > 0);
  showButtons();
}

$("select-page").onchange = ({ target: { checked } }) =>
  enqueue(() => state.list.items.filter((row) => state.selected.has(row.id) !== checked).forEach(toggle));
$("select-all").onclick = step(async () => {
  const refs = await matchingRefs(state.filter);
  state.selected.clear();
  select(refs);
});
$("select-none").onclick = step(clearSelection);

// The list, the decisions and the keyboard.
"use strict";

const state = {
  filter: {}, // that the list was loaded with
  list: { rows: [], page: 0, total: 0 },
  at: 0, // the chosen row's place in the list
  row: null, // the row that the pane shows
  picked: new Set(),
  pickedAll: false, // every row that matches the filter, on any page
  last: null, // the reviewer's last decision, to undo
};

// One step at a time, so that fast typing never acts on a row that is not shown yet.
let steps = Promise.resolve();
const step = (work) => () => (steps = steps.then(work).catch(failed));

async function failed(error) {
  if (error.status === 410) {
    $("replaced").hidden = false;
    document.querySelector("main").inert = $("release").disabled = true;
    document.body.classList.remove("reading");
  }
  tell(error.message, "error");
  if (error.status === 409) await load().catch(failed);
}

let toastTimer;
function tell(message, kind = "brief", undoable = false) {
  $("message").textContent = message;
  Object.assign($("toast"), { className: kind, hidden: false });
  $("toast-undo").hidden = !undoable;
  clearTimeout(toastTimer);
  if (kind === "brief") toastTimer = setTimeout(() => ($("toast").hidden = true), 6000);
}

function confirmed(question, verb) {
  $("question").textContent = question;
  $("confirm-yes").textContent = verb;
  $("confirm").returnValue = "";
  $("confirm").showModal();
  return new Promise((resolve) => ($("confirm").onclose = () => resolve($("confirm").returnValue === "yes")));
}

async function load(page = state.list.page, at = state.at, filter = state.filter) {
  state.list = await ask(address("/rows", { ...filter, page }));
  state.filter = filter;
  const { rows, total, counts } = state.list;
  const first = state.list.page * state.list.page_rows;
  for (const [status, number] of Object.entries(counts)) $(`count-${status}`).textContent = count(number);
  $("range").textContent = total ? `${count(first + 1)}–${count(first + rows.length)} of ${count(total)}` : "";
  $("previous").disabled = !first;
  $("next").disabled = first + rows.length >= total;
  $("rows").replaceChildren(...rows.map(listItem));
  $("empty").hidden = total > 0;
  const isDone = filter.status === "open" && counts.all && !filter.search && !filter.rule;
  const next = $("release").disabled ? "Run the check again to apply them." : "Release hands over those that pass.";
  $("empty").textContent = isDone ? `All these rows are decided. ${next}` : "No rows match.";
  await choose(Math.min(at, rows.length - 1));
}

function listItem(row, at) {
  const box = make("input", { type: "checkbox", ariaLabel: `Select ${rowName(row)}`, onchange: step(() => pick(row.row)) });
  const open = async () => {
    await choose(at);
    document.body.classList.add("reading");
  };
  const isShared = row.key && state.list.rows.some((other) => other !== row && other.key === row.key);
  const place = isShared && make("small", {}, `row ${row.row}`);
  const more = row.findings > 1 && make("small", {}, `${row.findings} findings`);
  const title = make("span", { className: "row-name" }, make("b", {}, rowName(row)), place, more, badge(row.status, row.by));
  const reason = make("span", { className: "reason" }, row.reason);
  return make("li", {}, make("label", {}, box), make("button", { onclick: step(open) }, title, reason));
}

async function choose(at) {
  const chosen = state.list.rows[at];
  state.at = Math.max(at, 0);
  state.row = chosen ? await ask(address(`/rows/${chosen.row}`)) : null;
  [...$("rows").children].forEach((item, index) => (item.ariaCurrent = index === at ? "true" : null));
  $("rows").children[at]?.scrollIntoView({ block: "nearest" });
  const goBack = () => document.body.classList.remove("reading");
  if (state.row) showDetail(state.row, goBack);
  else $("detail").replaceChildren(), goBack();
  showControls();
}

async function move(by) {
  const at = state.at + by;
  if (state.list.rows[at]) await choose(at);
  else await turn(by, by < 0 ? Infinity : 0);
}

async function turn(by, at = 0) {
  if (!$(by < 0 ? "previous" : "next").disabled) await load(state.list.page + by, at);
}

const pickedCount = () => (state.pickedAll ? state.list.total : state.picked.size);

function pick(row) {
  if (state.pickedAll) state.picked = new Set(state.list.rows.map((each) => each.row));
  state.pickedAll = false;
  if (!state.picked.delete(row)) state.picked.add(row);
  showControls();
}

function pickOnly(rows) {
  Object.assign(state, { picked: new Set(rows.map((each) => each.row)), pickedAll: false });
  showControls();
}

function showControls() {
  const { rows, total } = state.list;
  const picked = pickedCount();
  const ticks = rows.map((row) => state.pickedAll || state.picked.has(row.row));
  $("rows").querySelectorAll("input").forEach((box, at) => (box.checked = ticks[at]));
  $("pick-page").checked = ticks.length > 0 && ticks.every(Boolean);
  $("picked").textContent = picked ? `${count(picked)} selected` : "Select page";
  Object.assign($("pick-all"), { hidden: !picked || picked >= total, textContent: `Select all ${count(total)}` });
  Object.assign($("scope"), { hidden: !picked, textContent: `These apply to the ${rowCount(picked)} selected.` });
  document.body.classList.toggle("picking", picked > 0);
  $("approve").disabled = $("reject").disabled = !picked && !state.row;
  $("correct").disabled = picked > 0 || !state.row;
  $("undo").disabled = picked ? state.filter.status === "open" : !state.row?.has_decision;
  $("correct").firstChild.textContent = hasUnsavedEdits() ? "Save correction" : "Correct";
  markEdits();
}

async function record(decision, rows, seen, values) {
  const by = $("name").value.trim();
  if (!by) {
    document.body.classList.remove("reading");
    $("name").focus();
    throw new Error("Give your name first, so that the ledger can say who decided.");
  }
  const [note, focused] = [$("note").value, document.activeElement];
  const done = await ask(address("/decisions"), { decision, rows, values, seen, by, note });
  // The list calls a row by its key, so the message does too.
  const named = done.rows.length === 1 && state.list.rows.find((row) => row.row === done.rows[0] && row.key);
  const message = named ? done.message.replace(`row ${named.row}`, () => rowName(named)) : done.message;
  state.last = decision === "undo" ? null : done;
  if ($("note").value === note) $("note").value = "";
  focused.blur();
  pickOnly([]);
  await load();
  tell(message, done.has_notes ? "lasting" : "brief", decision !== "undo");
}

async function decide(decision) {
  if ($(decision).disabled) return;
  const picked = pickedCount();
  if (decision === "approve" && !picked && hasUnsavedEdits()) {
    const question = "Approving passes the row as it came, without your edits. Approve it anyway?";
    if (!(await confirmed(question, "Approve"))) return;
  }
  if (state.pickedAll) {
    const verb = { approve: "Approve", reject: "Reject", undo: "Undo" }[decision];
    if (!(await confirmed(`${verb} all ${rowCount(picked)} that match the filter?`, verb))) return;
  }
  const rows = state.pickedAll ? state.filter : picked ? [...state.picked] : [state.row.row];
  await record(decision, rows, state.list.version);
}

async function correct() {
  if ($("correct").disabled) return;
  if (hasUnsavedEdits() || (state.row.status === "open" && Object.keys(corrections()).length)) {
    const values = corrections();
    if (!Object.keys(values).length) throw new Error("Every cell is as it came. Approve the row, or undo.");
    return record("correct", [state.row.row], state.list.version, values);
  }
  const input = cellInputs().find((each) => !each.readOnly);
  input?.focus();
  input?.select();
}

const undoLast = () => state.last && record("undo", state.last.rows, state.last.version);

async function refilter() {
  const filter = Object.fromEntries(new FormData($("filters")));
  if (JSON.stringify(filter) === JSON.stringify(state.filter)) return;
  pickOnly([]);
  await load(0, 0, filter);
}

function leaveField(field) {
  if (field.dataset.saved !== undefined) field.value = field.dataset.saved;
  field.blur();
  showControls();
}

const SHORTCUTS = {
  j: () => move(1),
  ArrowDown: () => move(1),
  k: () => move(-1),
  ArrowUp: () => move(-1),
  a: () => decide("approve"),
  r: () => decide("reject"),
  c: correct,
  u: () => ($("undo").disabled ? undoLast() : decide("undo")),
  x: () => state.row && pick(state.row.row),
  n: () => $("note").focus(),
  "/": () => $("search").focus(),
  "[": () => turn(-1),
  "]": () => turn(1),
  "?": () => $("keys").showModal(),
  Escape: () => pickOnly([]),
};
const DECIDING = ["a", "r", "u"];
const OPENING_A_FIELD = ["c", "n", "/"];
let awaitsField = false; // text that is typed ahead must not be taken for shortcuts

document.onkeydown = (event) => {
  const { key, target } = event;
  const isModified = event.metaKey || ((event.ctrlKey || event.altKey) && !event.getModifierState("AltGraph"));
  if (isModified || event.isComposing || document.querySelector("dialog[open], main[inert]")) return;
  if (target.matches("select, input:not([type=checkbox], [type=radio])")) {
    if (key === "Enter" && target.closest(".cells")) step(correct)();
    else if (key === "Escape" || (key === "Enter" && target.matches("input"))) leaveField(target);
  } else if (Object.hasOwn(SHORTCUTS, key)) {
    event.preventDefault();
    if (awaitsField || (event.repeat && DECIDING.includes(key))) return;
    const done = step(SHORTCUTS[key])();
    if (OPENING_A_FIELD.includes(key)) {
      awaitsField = true;
      done.then(() => (awaitsField = false));
    }
  }
};

let searchTimer;
$("filters").onsubmit = (event) => event.preventDefault();
$("filters").oninput = (event) => {
  clearTimeout(searchTimer);
  searchTimer = setTimeout(step(refilter), event.target === $("search") ? 200 : 0);
  if (event.target.matches("select")) event.target.blur(); // or the next shortcut would pick an option
};
$("detail").oninput = showControls;
$("pick-page").onchange = (event) => {
  const { checked } = event.target;
  step(() => pickOnly(checked ? state.list.rows : []))();
};
$("name").value = localStorage.getItem("name") ?? $("name").value;
$("name").onchange = () => localStorage.setItem("name", $("name").value);

// The second half of a double click would decide the next row, unseen.
const deciding = (decision) => (event) => event.detail < 2 && step(() => decide(decision))();
const CLICKS = {
  approve: deciding("approve"),
  reject: deciding("reject"),
  undo: deciding("undo"),
  correct: step(correct),
  previous: step(() => turn(-1)),
  next: step(() => turn(1)),
  release: step(async () => tell((await ask(address("/release"), {})).message, "lasting")),
  "pick-all": step(() => ((state.pickedAll = true), showControls())),
  "toast-undo": step(undoLast),
  "toast-close": () => ($("toast").hidden = true),
  "confirm-yes": () => $("confirm").close("yes"),
  "confirm-no": () => $("confirm").close(),
  "keys-close": () => $("keys").close(),
  help: () => $("keys").showModal(),
  reload: () => location.reload(),
};
for (const [id, onclick] of Object.entries(CLICKS)) $(id).onclick = onclick;
step(refilter)();

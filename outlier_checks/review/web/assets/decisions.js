// The buttons under the pane, and the recording of decisions and notes.
"use strict";

const ACTIONS = {
  approve: { label: "Approve", tone: "approved" },
  reject: { label: "Reject", tone: "rejected" },
  suggested: { label: "Apply suggested values", tone: "corrected" },
  blank: { label: "Blank the cell", tone: "corrected" },
  allow: { label: "Allow from now on", tone: "approved" },
  undo: { label: "Undo", tone: "" },
};
const CONTESTED = 409;

let lastDecision = null; // the server's answer to it, which has what Undo needs

function showButtons() {
  const { row } = state;
  const { size } = state.selected;
  const draft = size ? null : drafts.get(row?.id);
  Object.assign($("scope"), { hidden: !size, textContent: `These apply to the ${counted(size, "row")} selected.` });
  $("approve").disabled = $("reject").disabled = !size && !row;
  $("correct").disabled = $("note").disabled = size > 0 || !row;
  $("undo").disabled = size ? state.filter.status === "open" : !row?.can_undo;
  $("correct").firstChild.textContent = hasEdits(draft) ? "Save correction" : "Correct";
  $("discard").hidden = !hasEdits(draft);
  $("save-note").hidden = !draft?.note.trim() || row.status === "open";
  $("allow").hidden = !state.filter.group;
  showUnsaved();
}

async function record(action, refs, more) {
  const done = await post("/decisions", { action, refs, by: reviewerName(), ...more });
  lastDecision = action === "undo" ? null : done;
  return done;
}

async function showRecorded(done) {
  if (document.activeElement.matches("#pane *")) document.activeElement.blur();
  await reloadAndAdvance();
  toast(done.message, done.has_notes ? "lasting" : "brief", done === lastDecision);
}

// If someone else was first, the page stays on the row, with its note and edits, and shows their decision.
async function decideCurrentRow(action, values = {}) {
  const { row } = state;
  if (!(await askForName())) return;
  try {
    const done = await record(action, [row.ref], { values, note: drafts.get(row.id)?.note ?? "" });
    drafts.delete(row.id);
    await showRecorded(done);
  } catch (error) {
    if (error.status !== CONTESTED) throw error;
    await loadOverview();
    await loadList({ keep: row.id });
    await choose(listed(row.id));
    dropWaitingSteps();
    $("toast").hidden = true;
    Object.assign($("contested"), { hidden: false, textContent: error.message });
  }
}

async function decide(action) {
  if (!isRowsView() || $(action).disabled) return;
  if (state.selected.size) return previewAndDecide(action, [...state.selected.values()]);
  const { label } = ACTIONS[action];
  const question = `${state.row.name} has unsaved edits. ${label} anyway, and discard them?`;
  if (!hasEdits(drafts.get(state.row.id)) || (await confirmed(question, label))) await decideCurrentRow(action);
}

// The first press opens the cell to blame, with its suggested value. With edits made, it saves them.
async function correct() {
  const { row } = state;
  if ($("correct").disabled) return;
  if (hasEdits(drafts.get(row.id))) return saveCorrection();
  const suggestion = row.status === "open" && row.findings[0].suggestion;
  const name = suggestion ? suggestion.column : row.cells.find((cell) => !cell.fixed)?.name;
  if (name !== undefined) editCell(name, suggestion ? suggestion.text : undefined);
}

async function saveCorrection() {
  const values = correctedCells(state.row);
  if (!Object.keys(values).length) throw new Error("Every cell is as it came. Edit one, or approve the row.");
  await decideCurrentRow("correct", values);
}

// The note of an undecided row is saved with its decision.
async function saveNote() {
  const { row } = state;
  if ($("save-note").hidden || !(await askForName())) return;
  await post(`${rowPath(row.ref)}/notes`, { by: reviewerName(), note: drafts.get(row.id).note });
  $("note").value = "";
  $("note").oninput();
  await catchUp();
  toast(`Added the note to ${row.name}.`);
}

async function undoLastDecision() {
  if (!lastDecision) return;
  const { refs, allowances } = lastDecision;
  try {
    await showRecorded(await record("undo", refs, { allowances }));
  } catch (error) {
    if (error.status !== CONTESTED) throw error;
    await previewAndDecide("undo", refs, { allowances });
  }
}

// The second half of a double click would decide the next row, unseen.
const onSingleClick = (work) => (event) => void (event.detail < 2 && enqueue(work));
for (const action of Object.keys(ACTIONS)) $(action).onclick = onSingleClick(() => decide(action));
$("correct").onclick = onSingleClick(correct);
$("save-note").onclick = step(saveNote);
$("toast-undo").onclick = onSingleClick(undoLastDecision);

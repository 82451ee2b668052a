// Cell edits and notes that are not saved yet. Each stays with its row when the reviewer moves on.
"use strict";

const LINE_BREAKS = /\r\n|\r|\n/g;
const LONGEST_NARROW_CELL = 15;
const LONGEST_MEDIUM_CELL = 32;

const drafts = new Map(); // by row id: { row, note, cells: Map of column to text }

const hasEdits = (draft) => Boolean(draft?.cells.size);
const savedText = (cell) => cell.corrected ?? cell.text;
const currentText = (row, cell) => drafts.get(row.id)?.cells.get(cell.name) ?? savedText(cell);
const cellField = (name) => [...$("detail").querySelectorAll("textarea")].find((field) => field.name === name);

function changeDraft(row, change) {
  const draft = drafts.get(row.id) ?? { row, note: "", cells: new Map() };
  change(draft);
  if (draft.note.trim() || hasEdits(draft)) drafts.set(row.id, draft);
  else drafts.delete(row.id);
  showButtons();
}

// A text area turns every line break into \n. This puts back those that the cell had.
function withBreaksOf(original, text) {
  const breaks = original.match(LINE_BREAKS) ?? ["\n"];
  let at = 0;
  return text.replaceAll("\n", () => breaks[at++] ?? breaks.at(-1));
}

function cellEditor(row, cell) {
  const text = currentText(row, cell);
  const field = make("textarea", { name: cell.name, value: text, rows: 1, readOnly: cell.fixed, placeholder: "blank", spellcheck: false });
  const sizer = make("div", { className: "sizer" }, field); // see page.css
  const label = make("label", {}, make("span", {}, cell.name), sizer, make("small", {}, `was ${cell.text || "blank"}`));
  const showEdit = () => {
    sizer.dataset.text = field.value;
    label.classList.toggle("edited", currentText(row, cell) !== cell.text);
  };
  field.oninput = () => {
    const edited = withBreaksOf(savedText(cell), field.value);
    changeDraft(row, ({ cells }) => (edited === savedText(cell) ? cells.delete(cell.name) : cells.set(cell.name, edited)));
    showEdit();
  };
  label.classList.toggle("judged", cell.judged);
  label.classList.toggle("wide", text.length > LONGEST_NARROW_CELL);
  label.classList.toggle("full", text.length > LONGEST_MEDIUM_CELL || field.value.includes("\n"));
  showEdit();
  return label;
}

// Selects the cell's text, so that typing replaces it and Enter saves it.
function editCell(name, text) {
  const field = cellField(name);
  if (text !== undefined) {
    field.value = text;
    field.oninput();
  }
  field.focus();
  field.select();
}

// Every cell that differs from the input, by column.
function correctedCells(row) {
  const changed = row.cells.filter((cell) => currentText(row, cell) !== cell.text);
  return Object.fromEntries(changed.map((cell) => [cell.name, currentText(row, cell)]));
}

function discardDraft(row) {
  drafts.delete(row.id);
  if (row.id === state.row?.id) showDetail();
  showButtons();
}

async function returnTo(row) {
  await changeFilter({ view: "rows" });
  await loadList({ keep: row.id });
  await openRow(row);
}

function showUnsaved() {
  const others = [...drafts.values()].filter(({ row }) => row.id !== state.row?.id);
  const entry = ({ row, note, cells }) => {
    const contents = [...[...cells].map(([name, text]) => `${name} = ${text}`), note && `note: ${note}`];
    return make(
      "span",
      {},
      make("button", { className: "link", onclick: step(() => returnTo(row)) }, row.name),
      `(${contents.filter(Boolean).join(", ").slice(0, 60)})`,
      make("button", { className: "link", onclick: step(() => discardDraft(row)) }, "Discard"),
    );
  };
  fill($("unsaved"), make("b", {}, "Not saved yet:"), ...others.map(entry)).hidden = !others.length;
}

$("note").oninput = () => state.row && changeDraft(state.row, (draft) => (draft.note = $("note").value));
$("discard").onclick = step(() => state.row && discardDraft(state.row));
onbeforeunload = (event) => {
  if (drafts.size) event.preventDefault();
};

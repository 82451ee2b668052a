// Keyboard shortcuts. A key that is pressed while the page is busy waits its turn, so none is lost.
"use strict";

const SHORTCUTS = {
  j: () => move(1),
  ArrowDown: () => move(1),
  k: () => move(-1),
  ArrowUp: () => move(-1),
  a: () => decide("approve"),
  r: () => decide("reject"),
  c: () => correct(),
  u: () => ($("undo").disabled ? undoLastDecision() : decide("undo")),
  x: () => state.row && toggle(listed(state.row.id) ?? state.row),
  n: () => $("note").focus(),
  "/": () => $("search").focus(),
  "[": () => turnPage(-1),
  "]": () => turnPage(1),
  "?": () => answerTo($("keys")),
  Escape: () => clearSelection(),
};
const NOT_REPEATED = ["a", "r", "u", "c"];
const SIGN_KEYS = { BracketLeft: "[", BracketRight: "]" };
const EDITING_KEYS = ["Enter", "Escape", "Backspace", "Delete", "Tab"];

const isTextField = (element) => element.matches("textarea, input:not([type=checkbox], [type=radio])");
const isCharacter = (key) => [...key].length === 1;

// Letters count in either case. On a layout with another alphabet, the key's position counts.
function shortcutOf({ key, code }) {
  if (!isCharacter(key)) return key;
  if (/^(?!\p{Script=Latin})[\p{L}\p{M}]/u.test(key)) return SIGN_KEYS[code] ?? code.replace("Key", "").toLowerCase();
  return key.toLowerCase();
}

// Enter saves, except that it adds a line with Shift, or in a cell of several lines unless Ctrl is held.
function leavesField(field, { key, shiftKey, ctrlKey, metaKey }) {
  const addsLine = field.matches("textarea") && (shiftKey || field.value.includes("\n")) && !ctrlKey && !metaKey;
  return key === "Escape" || (key === "Enter" && !addsLine);
}

// Does what the browser would have done with the key, had the field been open in time.
function typeInto(field, { key, shiftKey }) {
  if (key === "Tab") {
    const fields = [...$("pane").querySelectorAll("textarea, input")];
    const next = fields[fields.indexOf(field) + (shiftKey ? -1 : 1)];
    next?.focus();
    next?.select();
  } else if (key === "Backspace") document.execCommand("delete");
  else if (key === "Delete") document.execCommand("forwardDelete");
  else if (key === "Enter") document.execCommand("insertLineBreak");
  else if (isCharacter(key)) document.execCommand("insertText", false, key);
}

async function press(event) {
  const field = document.activeElement;
  if (!isTextField(field)) {
    const shortcut = shortcutOf(event);
    return event.repeat && NOT_REPEATED.includes(shortcut) ? null : SHORTCUTS[shortcut]?.();
  }
  if (!leavesField(field, event)) return typeInto(field, event);
  if (event.key === "Enter" && field.matches("textarea")) await saveCorrection();
  else if (event.key === "Enter" && field === $("note")) await saveNote();
  else if (field === $("search")) await changeFilter();
  field.blur();
}

document.onkeydown = (event) => {
  const { key, target } = event;
  const isModified = event.metaKey || ((event.ctrlKey || event.altKey) && !event.getModifierState("AltGraph"));
  if ((isModified && key !== "Enter") || event.isComposing || target.matches("select, dialog, dialog *")) return;
  const isOurs = isTextField(target)
    ? leavesField(target, event)
    : shortcutOf(event) in SHORTCUTS && (isRowsView() || !key.startsWith("Arrow"));
  if (!isOurs && !(isStepping && (isCharacter(key) || EDITING_KEYS.includes(key)))) return;
  event.preventDefault();
  enqueue(() => press(event));
};

$("help").onclick = step(SHORTCUTS["?"]);

// The dialog that shows what a decision on many rows will change, before it is recorded.
"use strict";

const allowanceFields = $("allowance").elements;

function table(headers, rows) {
  const line = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
  return make("table", {}, make("thead", {}, line("th", headers)), make("tbody", {}, ...rows.map((cells) => line("td", cells))));
}

function showPreview(action, preview, groupTitle) {
  const { contested, examples, total } = preview;
  const name = (row) => (state.overview.runs.length > 1 ? `${row.name} (${row.run})` : row.name);
  $("preview-title").textContent = `${ACTIONS[action].label}: ${groupTitle ?? "the selected rows"}`;
  $("preview-contested").hidden = !contested.length;
  $("overrule").checked = false;
  fill(
    $("contested-rows"),
    make("b", {}, `${counted(contested.length, "row")} changed since you chose ${contested.length === 1 ? "it" : "them"}:`),
    bullets("", contested.map((row) => `${name(row)}: ${row.change}`)),
  );
  fill(
    $("preview-changes"),
    ...preview.effects.map((text) => make("p", {}, text)),
    total > 0 && table(["Row", "Now", "Afterwards"], examples.map((row) => [name(row), row.before, row.after])),
    total > examples.length && make("p", { className: "facts" }, `And ${counted(total - examples.length, "more row")}.`),
  );
  $("allowance").hidden = $("allowance").disabled = !preview.allowance;
  for (const [field, value] of Object.entries(preview.allowance ?? {})) allowanceFields[field].value = value;
  $("preview-choose").hidden = !groupTitle;
  $("preview-note").value = $("preview-error").textContent = "";
  $("overrule").onchange = () => {
    const rows = total + ($("overrule").checked ? contested.length : 0);
    Object.assign($("preview-yes"), { disabled: !rows, textContent: `Confirm for ${counted(rows, "row")}` });
  };
  $("overrule").onchange();
}

// Resolves to "choose" if the reviewer wants to leave some rows of a group out first.
async function previewAndDecide(action, refs, { groupTitle, allowances } = {}) {
  if (!(await askForName())) return "";
  let preview = await post("/preview", { action, refs });
  showPreview(action, preview, groupTitle);
  let answer;
  while ((answer = await answerTo($("preview"))) === "yes") {
    const chosen = [...preview.refs, ...($("overrule").checked ? preview.contested.map((row) => row.ref) : [])];
    const allowance = preview.allowance && Object.fromEntries([...allowanceFields].map((field) => [field.name, field.value]));
    const note = $("preview-note").value;
    try {
      toast(`Recording the decision on ${counted(chosen.length, "row")}…`, "lasting");
      const done = await record(action, chosen, { note, allowance, allowances });
      state.selected.clear();
      await showRecorded(done);
      break;
    } catch (error) {
      $("toast").hidden = true;
      if (error.status === CONTESTED) showPreview(action, (preview = await post("/preview", { action, refs })), groupTitle);
      else if (error.status !== 400) throw error;
      $("preview-note").value = note;
      $("preview-error").textContent = error.message;
    }
  }
  return answer;
}

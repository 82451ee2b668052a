// A run as a card: its verdict, incidents and notes, what to do next, and the Accept and Release buttons.
"use strict";

const MAX_RUNS_ABOVE_GROUPS = 2;

// The Runs view has them all. Elsewhere, only a lone run and those that need someone's attention.
function showRunCards() {
  const { view, run: chosen } = state.filter;
  const { problems } = state.overview;
  const runs = state.overview.runs.filter((run) => view === "runs" || !chosen || run.name === chosen);
  const isHidden = isRowsView() && state.list.total > 0;
  const shown = isHidden ? [] : runs.filter((run) => view === "runs" || runs.length === 1 || !run.passed || run.can_accept);
  const folded = view === "runs" ? [] : shown.splice(MAX_RUNS_ABOVE_GROUPS);
  const open = Boolean($("runs").querySelector(":scope > details")?.open);
  const summary = make("summary", {}, `${counted(folded.length, "more run")} that failed or had an incident`);
  fill(
    $("runs"),
    !isHidden && bullets("problems", problems),
    ...shown.map(runCard),
    folded.length > 0 && make("details", { open }, summary, ...folded.map(runCard)),
  );
}

function runCard(run) {
  const rows = run.rows.map(([outcome, number]) => `${count(number)} ${outcome}`);
  const showRows = () => changeFilter({ view: "groups", status: "open", run: run.name });
  const button = (label, work, className = "") => make("button", { className, onclick: step(work) }, label);
  return make(
    "article",
    { className: `card run ${run.passed ? "" : "failed"}` },
    make(
      "div",
      { className: "heading" },
      make("h2", {}, run.name),
      make("span", { className: `badge ${run.passed ? "approved" : "rejected"}` }, run.passed ? "Passed" : "Failed"),
      make("p", { className: "facts" }, rows.join(" · ")),
      state.filter.view === "runs" && run.waiting > 0 && button(`Review ${counted(run.waiting, "row")}`, showRows),
      run.can_accept && button("Accept", () => accept(run), "approved"),
      run.can_release && button("Release", () => release(run), "primary"),
    ),
    bullets("incidents", run.incidents),
    run.accepted_by && make("p", { className: "facts" }, `Accepted by ${run.accepted_by}.`),
    run.advice && make("p", { className: "advice" }, run.advice),
    bullets("notes", run.notes),
  );
}

async function accept(run) {
  const question = `Accept ${run.name} as a real batch? Its incidents then no longer stop it, and later runs learn from it.`;
  if (!(await askForName()) || !(await confirmed(question, "Accept", { asksForNote: true }))) return;
  const { message } = await post(`/runs/${run.id}/accept`, { by: reviewerName(), note: $("confirm-note").value });
  await catchUp();
  toast(message, "lasting");
}

async function release(run) {
  const question = "Some rows have unsaved edits, which the release will not have. Release anyway?";
  if (!(await askForName())) return;
  if ([...drafts.values()].some(hasEdits) && !(await confirmed(question, "Release"))) return;
  toast((await post(`/runs/${run.id}/release`, { by: reviewerName() })).message, "lasting");
}

// The pane with the current row: its reasons, its values beside their bounds, its history and charts.
"use strict";

const OUTCOMES = { quarantined: "quarantined", dropped: "dropped", clean: "passed on" };
const NARROWEST_BAND = 0.45;

// Draws a value beside its bounds: to scale, unless the band between the bounds would be too narrow to label.
function gauge({ name, value, lower, upper }) {
  const above = upper && value.at > upper.at;
  const below = lower && value.at < lower.at;
  const excess = above ? value.at - upper.at : below ? lower.at - value.at : 0;
  const width = lower && upper ? upper.at - lower.at : Math.abs((lower ?? upper).at) || excess || 1;
  const share = width / (width + excess) || 0;
  const size = excess ? Math.min(Math.max(share, NARROWEST_BAND), 0.97) : 1;
  const inside = lower && upper ? (value.at - lower.at) / width || 0 : 0.5;
  const place = above ? 1 : below ? 0 : inside;

  const band = make("div", { className: `band ${lower ? "" : "open-low"} ${upper ? "" : "open-high"}` });
  const labels = make("div", { className: "bounds" }, ...[lower, upper].map((bound) => make("span", {}, bound?.text)));
  const dot = make("div", { className: "dot" });
  const gap = share < NARROWEST_BAND && make("div", { className: "gap", title: "Not to scale" });
  for (const part of [band, labels]) {
    Object.assign(part.style, { width: `${size * 100}%`, marginLeft: `${below ? (1 - size) * 100 : 0}%` });
  }
  dot.style.left = `${place * 100}%`;
  if (gap) gap.style.left = `${(above ? (1 + size) / 2 : (1 - size) / 2) * 100}%`;
  const label = make("div", { className: "value" }, `${name} ${value.text}`);
  label.style.textAlign = place > 0.66 ? "right" : place < 0.33 ? "left" : "center";
  const track = make("div", { className: "track" }, band, gap, dot);
  return make("div", { className: "gauge", ariaHidden: "true" }, label, track, labels);
}

function findingView({ rule, how, reason, gauge: marks, suggestion }) {
  const use = () => editCell(suggestion.column, suggestion.text);
  return make(
    "article",
    { className: "finding" },
    make("h3", {}, make("small", {}, "Rule "), rule, " ", make("small", {}, how)),
    make("p", { className: "reason" }, reason),
    marks && gauge(marks),
    suggestion && make("button", { className: "suggestion", onclick: use }, `Fill in ${suggestion.text}`),
  );
}

function showDetail() {
  const { row } = state;
  $("note").value = drafts.get(row?.id)?.note ?? "";
  if (!row) return fill($("detail"));
  const file = row.file && (row.line ? `${row.file} line ${row.line}` : row.file);
  const place = [`Run ${row.run}`, `row ${row.ref[1]}`, file, OUTCOMES[row.outcome]];
  const chart = ({ rule, number }) =>
    make("img", { src: address(`/runs/${row.ref[0]}/chart`, { rule, number }), alt: `The batch under rule ${rule}` });
  const back = make("button", { className: "back", onclick: () => history.back() }, "‹ List");
  fill(
    $("detail"),
    make("div", { className: "heading" }, back, make("h2", {}, row.name), make("span", { id: "status" })),
    make("p", { className: "facts" }, place.filter(Boolean).join(" · ")),
    make("p", { id: "contested", className: "warning", role: "alert", hidden: true }),
    make("div", { id: "history" }),
    ...row.findings.map(findingView),
    make("h3", {}, "Cells ", make("small", {}, "edit one to correct it")),
    make("div", { className: "cells" }, ...row.cells.map((cell) => cellEditor(row, cell))),
    row.charts.length && make("h3", {}, "In the batch"),
    make("div", { className: "charts" }, ...row.charts.map(chart)),
  );
  $("detail").scrollTop = 0;
  showStatus(row);
}

function showStatus({ status, by, history: lines }) {
  fill($("status"), badge(status, by));
  fill($("history"), bullets("history", lines));
}

// Leaves the cells alone, since the reviewer may be typing in one.
async function showLatestStatus() {
  showStatus(await get(rowPath(state.row.ref)));
}

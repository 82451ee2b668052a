// The chosen row: its reasons, where its values lie, its cells and its history.
"use strict";

const FATES = { quarantined: "quarantined", dropped: "dropped", clean: "passed on" };
const NARROWEST_BAND = 0.45;
const LONGEST_NARROW_CELL = 15;

// The band between the bounds and the value, to scale until the band would be too narrow to label.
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

function findingView(finding) {
  const { suggestion } = finding;
  const use = () => {
    const input = cellInputs().find((each) => each.name === suggestion.column);
    input.value = suggestion.text;
    input.dispatchEvent(new Event("input", { bubbles: true }));
    input.focus();
  };
  return make(
    "article",
    { className: "finding" },
    make("h3", {}, make("small", {}, "Rule "), finding.rule, " ", make("small", {}, finding.how)),
    make("p", { className: "reason" }, finding.reason),
    finding.gauge && gauge(finding.gauge),
    suggestion && make("button", { className: "suggestion", onclick: use }, `Fill in ${suggestion.text}`),
  );
}

function cellView(cell) {
  const input = make("input", { name: cell.name, value: cell.text, readOnly: cell.fixed, autocomplete: "off" });
  input.dataset.came = input.value; // as the field holds it, which is without line breaks
  if (cell.corrected !== null) input.value = cell.corrected;
  input.dataset.saved = input.value;
  input.placeholder = "blank";
  const was = make("small", {}, `was ${cell.text || "blank"}`);
  const className = `${cell.judged ? "judged" : ""} ${input.value.length > LONGEST_NARROW_CELL ? "wide" : ""}`;
  return make("label", { className }, make("span", {}, cell.name), input, was);
}

const cellInputs = () => [...document.querySelectorAll("#detail .cells input")];
const hasUnsavedEdits = () => cellInputs().some((input) => input.value !== input.dataset.saved);

function corrections() {
  const changed = cellInputs().filter((input) => input.value !== input.dataset.came);
  return Object.fromEntries(changed.map((input) => [input.name, input.value]));
}

function markEdits() {
  for (const input of cellInputs()) input.parentNode.classList.toggle("edited", input.value !== input.dataset.came);
}

function showDetail(row, goBack) {
  const file = row.file?.split(/[\\/]/).pop();
  const place = [row.key && `Row ${row.row}`, file && (row.line ? `${file} line ${row.line}` : file), FATES[row.fate]];
  const charts = Object.entries(row.charts).flatMap(([index, charts]) => {
    const alt = `The batch under rule ${row.findings.find((finding) => finding.index === +index).rule}`;
    return Array.from({ length: charts }, (_, at) => make("img", { src: address(`/charts/${index}/${at}`), alt }));
  });
  const back = make("button", { className: "back", onclick: goBack }, "‹ List");
  const parts = [
    make("div", { className: "heading" }, back, make("h2", {}, rowName(row)), badge(row.status)),
    make("p", { className: "place" }, place.filter(Boolean).join(" · ")),
    row.history.length && make("ul", { className: "history" }, ...row.history.map((line) => make("li", {}, line))),
    ...row.findings.map(findingView),
    make("h3", {}, "Cells ", make("small", {}, "edit one to correct it")),
    make("div", { className: "cells" }, ...row.cells.map(cellView)),
    charts.length && make("h3", {}, "In the batch"),
    make("div", { className: "charts" }, ...charts),
  ];
  $("detail").replaceChildren(...parts.filter(Boolean));
  $("detail").scrollTop = 0;
  markEdits();
}

// What both halves of the page share. Users' text only ever becomes text nodes.
"use strict";

const $ = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const rowCount = (number) => `${count(number)} row${number === 1 ? "" : "s"}`;

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

function address(path, query = {}) {
  const { token, run } = document.body.dataset;
  return `${path}?${new URLSearchParams({ ...query, token, run })}`;
}

async function ask(url, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(url, body && post).catch(() => {
    throw new Error("The review has stopped. Start it again, and open the new address.");
  });
  if (response.ok) return response.json();
  throw Object.assign(new Error(await response.text()), { status: response.status });
}

function rowName(row) {
  return row.key ? `${document.body.dataset.key} ${row.key}` : `Row ${row.row}`;
}

function badge(status, by) {
  return status !== "open" && make("span", { className: `badge ${status}` }, by ? `${status} by ${by}` : status);
}

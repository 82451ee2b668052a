// Helpers for elements, requests, messages and dialogs. Users' text only ever becomes text nodes.
"use strict";

const $ = (id) => document.getElementById(id);
const hasDecimalComma = () => document.body.dataset.decimal === ",";
const count = (number) => number.toLocaleString(hasDecimalComma() ? "de" : "en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

// Both skip children that are false, empty or missing.
function fill(element, ...children) {
  element.replaceChildren(...children.filter(Boolean));
  return element;
}
const make = (tag, properties = {}, ...children) =>
  fill(Object.assign(document.createElement(tag), properties), ...children);

const bullets = (className, lines) =>
  lines.length > 0 && make("ul", { className }, ...lines.map((line) => make("li", {}, line)));

function badge(status, by) {
  return status !== "open" && make("span", { className: `badge ${status}` }, by ? `${status} by ${by}` : status);
}

function address(path, query = {}) {
  return `${path}?${new URLSearchParams({ ...query, token: document.body.dataset.token })}`;
}

async function request(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("The review has stopped. Start it again, and open the new address.");
  });
  if (response.ok) return response.json();
  throw Object.assign(new Error(await response.text()), { status: response.status });
}
const get = (path, query) => request(address(path, query));
const post = (path, body) =>
  request(address(path), { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

let toastTimer;
function toast(message, kind = "brief", canUndo = false) {
  $("message").textContent = message;
  Object.assign($("toast"), { className: kind, hidden: false });
  $("toast-undo").hidden = !canUndo;
  clearTimeout(toastTimer);
  if (kind === "brief") toastTimer = setTimeout(() => ($("toast").hidden = true), 8000);
}
$("toast-close").onclick = () => ($("toast").hidden = true);

// Resolves to the value of the button that closed the dialog, or to "" for Cancel and Escape.
function answerTo(dialog) {
  dropWaitingSteps();
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue)));
}

async function confirmed(question, verb, { asksForNote = false } = {}) {
  $("question").textContent = question;
  $("confirm-yes").textContent = verb;
  Object.assign($("confirm-note"), { hidden: !asksForNote, value: "" });
  return (await answerTo($("confirm"))) === "yes";
}

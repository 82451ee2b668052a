"use strict";
const MAX_SHOWN = 1000;
const TIME = /^(\d{4}-\d\d-\d\d)(?:[t ](\d\d:\d\d)(?::(\d\d)(?:\.(\d*?)0*)?)?)?\s*(?:z|utc|([+-]\d\d):?(\d\d)?)?$/;

/** One form for the ways to write one key value: 15000, 15000.0 and 1.5e4; a time with T or Z, and without. */
function canonical(text) {
  const time = TIME.exec(text);
  if (time) {
    const [, date, minutes = "00:00", seconds = "00", fraction = "", zoneHours = "+00", zoneMinutes = "00"] = time;
    return `${date} ${minutes}:${seconds}.${fraction}${zoneHours}:${zoneMinutes}`;
  }
  return /^-?\d(\.\d+)?e[+-]?\d+$/.test(text) ? String(Number(text)) : text.replace(/^(-?\d+)\.0*$/, "$1");
}

const keyParts = (key) => key.toLowerCase().normalize().split(/[,;\t]/).map((part) => canonical(part.trim()));

/** The words to search, with numbers and times in the same form in the query and in the rows. */
function words(text) {
  return text.toLowerCase().normalize()
    .replace(/(?<=\d),(?=\d{3}(?!\d))/g, "")
    .replace(/(?<=\d{4}-\d\d-\d\d)t(?=\d)/g, " ")
    .replace(/(?<=\d\d:\d\d(?:\.\d+)?)(z|\+00:?00)\b/g, "")
    .replace(/(?<=\d)(\.0+|(?<=\.\d*[1-9])0+)(?![\d.])/g, "")
    .split(/[\s,;()'"]+/)
    .filter(Boolean);
}

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** The cells of the macro `flagged_row`, for a row that only a search finds. */
function tableRow({ row, key, outcome, details: [severity = "", rank = "0", place = "", , reasons] }, settings) {
  const lines = reasons ? reasons.split("\n") : [`For its reasons, run ${settings.explain}`];
  const tr = element("tr", "", element("td", "n", severity), element("td", "n", row));
  if (settings.hasKey) tr.append(element("td", "key", key));
  if (settings.hasPlace) tr.append(element("td", "place", place));
  tr.append(element("td", "", element("span", `tag ${outcome}`, outcome)));
  tr.append(element("td", "", element("ul", "", ...lines.map((line) => element("li", "", line)))));
  tr.dataset.row = row;
  tr.cells[0].dataset.sort = rank;
  tr.cells[1].dataset.label = "row";
  return tr;
}

function setUpTable(table) {
  const search = document.getElementById("search");
  const rule = document.getElementById("rule-filter");
  const body = table.tBodies[0];
  const headings = [...table.tHead.rows[0].cells];
  const { settings, rows: more } = JSON.parse(document.getElementById("more-rows").textContent);
  const listed = [...body.rows].map((tr) => ({
    tr,
    row: tr.dataset.row,
    key: tr.querySelector(".key")?.textContent ?? "",
    text: [...tr.cells].slice(1).map((cell) => cell.textContent).join(" "),
    rules: [...tr.querySelectorAll("[data-of]")].map((reason) => reason.dataset.of),
  }));
  const all = listed.concat(more.map(([row, key, code, ...details]) => ({
    row: String(row),
    key,
    details,
    outcome: settings.outcomes[code],
    text: [row, key, settings.outcomes[code], details[2], details[4]].join(" "),
    rules: details[3]?.split(" ") ?? [],
  })));
  const keyOnly = all.filter((each) => !each.rules.length).length;
  const number = (count) => count.toLocaleString("en");

  /** The rows that match, in this order: by their whole key, by one part of it, by whole words, by any text. */
  function matching(query) {
    const half = Math.floor(settings.longestKey / 2);
    const typed = query.length > settings.longestKey ? `${query.slice(0, half)}…${query.slice(-half)}` : query;
    const [key, wanted] = [keyParts(typed).join(), words(query)];
    const tiers = [[], [], [], []];
    for (const each of all) {
      if (rule.value && !each.rules.includes(rule.value)) continue;
      each.parts ??= keyParts(settings.hasKey ? each.key : each.row);
      each.words ??= ` ${words(each.text).join(" ")} `;
      if (query && each.parts.join() === key) tiers[0].push(each);
      else if (query && each.parts.includes(key)) tiers[1].push(each);
      else if (wanted.every((word) => each.words.includes(` ${word} `))) tiers[2].push(each);
      else if (wanted.every((word) => each.words.includes(word))) tiers[3].push(each);
    }
    return tiers.flat();
  }

  function filter() {
    const query = search.value.trim();
    const filters = [query && `search “${query}”`, rule.value && `rule ${rule.selectedOptions[0].text}`].filter(Boolean);
    const found = filters.length ? matching(query) : listed;
    body.replaceChildren(...found.slice(0, MAX_SHOWN).map((each) => (each.tr ??= tableRow(each, settings))));
    for (const heading of headings) heading.removeAttribute("aria-sort");
    if (!query) headings[0].setAttribute("aria-sort", "descending");
    const lines = [`${number(found.length)} of ${number(all.length)} rows match ${filters.join(" and ")}.`];
    if (found.length > MAX_SHOWN) lines.push(`The first ${number(MAX_SHOWN)} are shown.`);
    if (keyOnly) lines.push(`${number(keyOnly)} rows can be found only by their key or row number.`);
    if (!found.length && !settings.isComplete) lines.push(`This page does not hold every flagged row. Run ${settings.explain}`);
    document.getElementById("matches").value = filters.length ? lines.join(" ") : "";
  }

  function sort(heading, column) {
    const order = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const each of headings) each.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", order > 0 ? "ascending" : "descending");
    const keyed = [...body.rows].map((tr) => {
      const text = tr.cells[column].dataset.sort ?? tr.cells[column].textContent;
      return { tr, text, value: text === "inf" ? Infinity : Number(text) };
    });
    const numeric = keyed.every(({ value }) => !Number.isNaN(value));
    const collator = new Intl.Collator(undefined, { numeric: true });
    keyed.sort((a, b) => order * ((numeric && a.value - b.value) || collator.compare(a.text, b.text)));
    body.append(...keyed.map(({ tr }) => tr));
  }

  headings.forEach((heading, column) => {
    heading.append(element("button", "", ...heading.childNodes));
    heading.addEventListener("click", () => sort(heading, column));
  });
  for (const link of document.querySelectorAll("[data-filter]")) {
    link.addEventListener("click", () => {
      rule.value = link.dataset.filter;
      search.value = "";
      filter();
    });
  }
  search.addEventListener("input", filter);
  rule.addEventListener("change", filter);
  document.getElementById("controls").hidden = false;
}

const flagged = document.getElementById("flagged");
if (flagged) setUpTable(flagged);

// Not every browser lets the style sheet unfold these for printing.
let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("details:not([open])")];
  for (const details of folded) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of folded) details.open = false;
});

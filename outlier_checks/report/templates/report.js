"use strict";
const table = document.getElementById("flagged");
if (table) {
  const search = document.getElementById("search");
  const rule = document.getElementById("rule-filter");
  const body = table.tBodies[0];
  const headings = [...table.tHead.rows[0].cells];
  const rows = [...body.rows].map((element) => ({
    element,
    text: [...element.cells].map((cell) => cell.textContent).join(" ").toLowerCase(),
    rules: new Set([...element.querySelectorAll("[data-of]")].map((reason) => reason.dataset.of)),
  }));

  const filter = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    let matches = 0;
    for (const row of rows) {
      const match = (!rule.value || row.rules.has(rule.value)) && words.every((word) => row.text.includes(word));
      row.element.hidden = !match;
      matches += match;
    }
    document.getElementById("matches").value =
      `${matches.toLocaleString("en")} of ${rows.length.toLocaleString("en")} rows in this table`;
  };

  const sort = (heading, column) => {
    const order = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const each of headings) each.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", order > 0 ? "ascending" : "descending");
    const keyed = rows.map(({ element }) => {
      const text = element.cells[column].dataset.sort ?? element.cells[column].textContent;
      return { element, text, number: text === "inf" ? Infinity : Number(text) };
    });
    const numeric = keyed.every(({ number }) => !Number.isNaN(number));
    const collator = new Intl.Collator(undefined, { numeric: true });
    keyed.sort((a, b) => order * ((numeric && a.number - b.number) || collator.compare(a.text, b.text)));
    body.append(...keyed.map(({ element }) => element));
  };

  headings.forEach((heading, column) => {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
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
  filter();
}

addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("#verdict details, #provenance details")) details.open = true;
});

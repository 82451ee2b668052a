// A group of rows as a card, with the buttons that settle it.
"use strict";

function groupCard(group) {
  const filter = { ...state.filter, group: group.id };
  const open = () => changeFilter({ view: "rows", group: group.id });
  const settle = async (action) => {
    const refs = await matchingRefs(filter);
    if ((await previewAndDecide(action, refs, { groupTitle: group.title })) !== "choose") return;
    await open();
    select(refs);
  };
  const actions = [
    "approve",
    "reject",
    group.suggested > 0 && "suggested",
    group.editable > 0 && "blank",
    group.can_allow && "allow",
    group.decided > 0 && "undo",
  ];
  const button = (action) =>
    make("button", { className: ACTIONS[action].tone, onclick: step(() => settle(action)) }, ACTIONS[action].label);
  return make(
    "li",
    { className: "card group" },
    make("h2", {}, make("button", { onclick: step(open), title: "Show its rows" }, group.title, " ›")),
    make("p", { className: "facts" }, group.facts.join(" · ")),
    make("div", { className: "buttons" }, ...actions.filter(Boolean).map(button)),
  );
}

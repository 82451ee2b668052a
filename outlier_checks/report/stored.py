"""Gets the charts back out of a written report, for readers that have only the run folder."""

import re

# Users' text is escaped wherever it stands, so only our own markup can match.
_FIGURE = re.compile(r'<figure data-rule="(\d+)" data-kind="\w+">.*?(<svg\b.*?</svg>)', re.DOTALL)


def stored_charts(html: str) -> dict[int, list[str]]:
    """Each rule's charts as self-contained SVG, by the rule's position in the rules."""
    charts: dict[int, list[str]] = {}
    for index, svg in _FIGURE.findall(html):
        charts.setdefault(int(index), []).append(svg)
    return charts

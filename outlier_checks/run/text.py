"""A run in a few lines of text, for the terminal and for `repr`."""

from outlier_checks.engine.tally import Tally

_MOST_RULES = 20


def describe(tally: Tally) -> str:
    rows = tally.rows
    counts = [f"{rows[fate]:,} {fate}" for fate in ("clean", "quarantined", "dropped")]
    if tally.repaired:
        counts[0] += f" ({tally.repaired:,} of them repaired)"
    lines = [f"{'PASSED' if tally.passed else 'FAILED'}  {rows['input']:,} rows: {', '.join(counts)}"]
    lines += [f"  Failed because {failure}." for failure in tally.failures]

    shown = list(tally.coverage)
    if len(shown) > _MOST_RULES:
        shown = sorted(shown, key=lambda name: -tally.coverage[name].flagged)[:_MOST_RULES]
    width = max(map(len, shown))
    digits = max(len(f"{tally.coverage[name].flagged:,}") for name in shown)
    for name in shown:
        rule, coverage = tally.config.rules[name], tally.coverage[name]
        details = [f"{rule.method.method}, {rule.action}"]
        if coverage.skipped:
            details.append(f"skipped {coverage.why_skipped}")
        flagged = f"{coverage.flagged:>{digits},} flagged of {coverage.checked:,}"
        lines.append(f"  {name:<{width}}  {flagged}  ({'; '.join(details)})")
    if hidden := len(tally.coverage) - len(shown):
        lines.append(f"  and {hidden:,} more rules that flagged no more than these")
    if tally.decisions:
        lines.append(
            f"  Review decisions applied: {', '.join(f'{n:,} {what}' for what, n in tally.decisions.items())}"
        )
    return "\n".join([*lines, *(f"  Note: {note}" for note in tally.notes)])

"""A run in a few lines of text, for the terminal and for `repr`."""

from outlier_checks.engine.gate import Verdict

_MOST_RULES = 20
_INCIDENT_ACTIONS = {"warn": "Warning", "quarantine": "Rows held", "accepted": "Accepted as real"}


def describe(verdict: Verdict) -> str:
    stats = verdict.stats
    rows = stats.rows
    counts = [f"{rows[outcome]:,} {outcome}" for outcome in ("clean", "quarantined", "dropped")]
    if stats.repaired:
        counts[0] += f" ({stats.repaired:,} of them repaired)"
    lines = [f"{'PASSED' if verdict.passed else 'FAILED'}  {rows['input']:,} rows: {', '.join(counts)}"]
    lines += [f"  Failed because {failure}." for failure in verdict.failures]
    lines += [
        f"  {_INCIDENT_ACTIONS[each.action]}, the {each.check} check fired: {each.reason}."
        for each in verdict.incidents
        if each.action != "fail"
    ]

    shown = list(stats.coverage)
    if len(shown) > _MOST_RULES:
        shown = sorted(shown, key=lambda name: -stats.coverage[name].flagged)[:_MOST_RULES]
    width = max(map(len, shown))
    digits = max(len(f"{stats.coverage[name].flagged:,}") for name in shown)
    for name in shown:
        rule, coverage = verdict.config.rules[name], stats.coverage[name]
        details = [f"{rule.method.method}, {rule.action}"]
        if coverage.skipped:
            details.append(f"skipped {coverage.why_skipped}")
        flagged = f"{coverage.flagged:>{digits},} flagged of {coverage.checked:,}"
        lines.append(f"  {name:<{width}}  {flagged}  ({'; '.join(details)})")
    if hidden := len(stats.coverage) - len(shown):
        lines.append(f"  and {hidden:,} more rules that flagged no more than these")
    if stats.decisions:
        lines.append(
            f"  Review decisions applied: {', '.join(f'{n:,} {what}' for what, n in stats.decisions.items())}"
        )
    return "\n".join([*lines, *(f"  Note: {note}" for note in verdict.notes)])

"""The commands for finished runs: explain, review, decide, accept, allow, release and history."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from outlier_checks.cli.app import RulesArgument, command
from outlier_checks.cli.terminal import echo
from outlier_checks.common.errors import ConfigError
from outlier_checks.review import open_run, open_runs

if TYPE_CHECKING:
    from outlier_checks.review.session import Review

_MAX_NAMED = 5

RowOption = Annotated[
    list[int] | None,
    typer.Option("--row", metavar="N", help="A position from 0, as in the _row column. May be repeated."),
]
KeyOption = Annotated[
    list[str] | None,
    typer.Option("--key", metavar="VALUE", help="A key; for several columns, 'A, B'. May be repeated."),
]
FolderArgument = Annotated[str, typer.Argument(metavar="DIR", help="A run folder that check wrote.")]
RunsArgument = Annotated[str, typer.Argument(metavar="RUNS", help="A run folder, or a folder of them.")]
LedgerOption = Annotated[
    str | None, typer.Option(metavar="FILE|URL", help="In place of the ledger that the run's rules name.")
]
RulesOption = Annotated[
    str | None,
    typer.Option(
        metavar="FILE|NAME", help="Which runs to take, where the folder has those of several rules."
    ),
]
ByOption = Annotated[str | None, typer.Option(metavar="NAME", help="By default your login name.")]
NoteOption = Annotated[str | None, typer.Option(metavar="TEXT", help="Why.")]


def _warn(problems: list[str]) -> None:
    for problem in dict.fromkeys(problems):
        echo(f"Warning: {problem}", sys.stderr)


def _check_choice(row: list[int] | None, key: list[str] | None) -> None:
    if bool(row) == bool(key):
        raise ConfigError("Say which rows: give either --row N or --key VALUE.")


def _one_run(folder: str, ledger: str | None, key: list[str] | None = None) -> "Review":
    """Given a folder of runs instead, the error names those that flagged the key."""
    from outlier_checks.common.errors import DataError
    from outlier_checks.review.runs import rule_sets

    try:
        return open_run(folder, ledger)
    except DataError:
        sets = rule_sets(folder, ledger)  # raises too, if there is no run inside
    flagging = []
    for runs in sets if key else []:
        with suppress(ConfigError):  # these rules have another key
            flagging += [str(runs.stored[run_id]) for run_id in runs.flagging(key=key)]
    if flagging:
        advice = f"The key is flagged in {', '.join(flagging[-_MAX_NAMED:])}."
    else:
        advice = "None of them flagged that key." if key else "outlier-checks history lists them."
    raise ConfigError(f"{sets[0]} is a folder of runs, so give one run's folder. {advice}")


@command
def explain(
    folder: RunsArgument, row: RowOption = None, key: KeyOption = None, ledger: LedgerOption = None
) -> None:
    """Show why each rule flagged a row or did not, and what was decided."""
    from outlier_checks.review.lookup import KeyNotFound
    from outlier_checks.review.runs import rule_sets

    _check_choice(row, key)
    sets = rule_sets(folder, ledger)
    try:
        if len(sets) == len(sets[0].stored) == 1:
            return echo(sets[0].review(*sets[0].stored).explain(row or None, key=key or None))
        if row:
            raise ConfigError("--row counts within one run. Give that run's folder, or use --key.")
        texts, errors = [], []
        for runs in sets:
            try:
                texts.append(runs.explain(key=key))
            except (KeyNotFound, ConfigError) as error:
                errors.append(error)
        if not texts:
            raise errors[0]
        return echo("\n\n".join(texts))
    finally:
        _warn([problem for runs in sets for problem in runs.unreadable.values()])


@command
def review(
    folder: RunsArgument,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="By default any free port.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
    ledger: LedgerOption = None,
    rules: RulesOption = None,
) -> None:
    """Approve, reject or correct flagged rows on a local web page."""
    from outlier_checks.review.web.server import PageServer
    from outlier_checks.store.ledger import required

    runs = open_runs(folder, ledger, rules)
    required(runs.ledger).version()  # an unreachable ledger is reported now, not on the page
    server = PageServer(runs, port)
    echo(f"Review {runs} at {server.url}")
    echo(f"Decisions go to {runs.ledger}. Stop with Ctrl-C.")
    _warn(runs.problems)
    server.run(browser)


@command
def decide(
    folder: FolderArgument,
    row: RowOption = None,
    key: KeyOption = None,
    approve: Annotated[bool, typer.Option("--approve", help="A real event: it passes as it came.")] = False,
    reject: Annotated[bool, typer.Option("--reject", help="An error: it is dropped.")] = False,
    edits: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="COLUMN=VALUE", help="It passes with this value. May be repeated."),
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Make it undecided again.")] = False,
    by: ByOption = None,
    note: NoteOption = None,
    ledger: LedgerOption = None,
) -> None:
    """Record a decision on flagged rows, for this run's release and for later runs."""
    _check_choice(row, key)
    if approve + reject + undo + bool(edits) != 1:
        raise ConfigError("Give one of --approve, --reject, --set COLUMN=VALUE and --undo.")
    run = _one_run(folder, ledger, key)
    if undo:
        done = run.undo(row or None, key=key or None, by=by, note=note)
    else:
        values = dict(_split(edit, run.folder.sample.columns) for edit in edits or [])
        if len(values) < len(edits or []):
            raise ConfigError("--set names a column twice. Give each column one value.")
        decision = "approve" if approve else "reject" if reject else "correct"
        done = run.decide(decision, row or None, key=key or None, values=values, by=by, note=note)  # type: ignore[arg-type]
    echo(f"{done}\nRecorded in {run.ledger}")


def _split(edit: str, columns: list[str]) -> tuple[str, str]:
    """Both a column's name and a value may hold an equals sign."""
    if "=" not in edit:
        raise ConfigError(f"--set takes COLUMN=VALUE, not {edit!r:.80}. For a blank, write COLUMN=.")
    name = max(
        (name for name in columns if edit.startswith(f"{name}=")), key=len, default=edit.partition("=")[0]
    )
    return name, edit[len(name) + 1 :]


@command
def accept(
    folder: FolderArgument, by: ByOption = None, note: NoteOption = None, ledger: LedgerOption = None
) -> None:
    """Record that a batch's incidents are real: its rerun passes, and so does the next batch like it."""
    run = _one_run(folder, ledger)
    echo(f"{run.accept(by=by, note=note)}\nRecorded in {run.ledger}")


@command
def allow(
    rules: RulesArgument,
    rule: Annotated[str | None, typer.Option(metavar="NAME", help="The rule whose findings pass.")] = None,
    where: Annotated[
        str | None, typer.Option(metavar="SQL", help="The rows, by any of their columns.")
    ] = None,
    low: Annotated[
        str | None, typer.Option("--min", metavar="X", help="Lower values are still flagged.")
    ] = None,
    high: Annotated[
        str | None, typer.Option("--max", metavar="X", help="Higher values are still flagged.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="The last day that it covers.")] = None,
    show: Annotated[bool, typer.Option("--list", help="List the allowances.")] = False,
    revoke: Annotated[int | None, typer.Option(metavar="ID", help="End an allowance.")] = None,
    by: ByOption = None,
    note: NoteOption = None,
) -> None:
    """Let a rule's findings pass on the rows that meet a condition, in every later run."""
    from outlier_checks.config.load import load_config
    from outlier_checks.review import allowances

    is_new = any(each is not None for each in (rule, where, low, high, until))
    if is_new + show + (revoke is not None) != 1 or (is_new and not (rule and where)):
        raise ConfigError("Give --rule NAME with --where SQL, or --list, or --revoke ID.")
    config = load_config(rules)
    if rule and where:
        added = allowances.allow(config, rule, where, min=low, max=high, until=until, by=by, note=note)
        echo(
            f"Added allowance {added}\nIt holds from the next check. Rows that already wait need a decision."
        )
    elif revoke is not None:
        echo(f"Revoked allowance {allowances.revoke(config, revoke, by=by, note=note)}")
    else:
        echo("\n".join(map(str, allowances.list_allowances(config))) or "There are no allowances.")


@command
def release(
    folder: RunsArgument,
    new: Annotated[
        bool, typer.Option("--new", help="Only the rows that no earlier release or clean file has delivered.")
    ] = False,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="For --new. The same file gets the same rows again.")
    ] = None,
    by: ByOption = None,
    ledger: LedgerOption = None,
    rules: RulesOption = None,
) -> None:
    """Write one run's approved and corrected rows to released.EXT, or with --new those of all runs."""
    if new != bool(out):
        raise ConfigError("--new and --out go together: release RUNS --new --out FILE.")
    runs = open_runs(folder, ledger, rules)
    if out:
        released = runs.release(out, by=by)
        _warn(runs.problems)
    elif list(runs.paths.values()) == [runs.location]:
        released = runs.review(*runs.stored).release(by=by)
    else:
        raise ConfigError(f"{runs} is a folder of runs. Add --new --out FILE, or give one run's folder.")
    echo(str(released))


@command
def history(
    runs: Annotated[str, typer.Argument(metavar="RUNS", help="A folder of run folders.")],
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write a page of charts (.html) or a table (.csv).")
    ] = None,
    ledger: LedgerOption = None,
) -> None:
    """Show each batch's verdict, rows, flagged share, incidents and undecided rows."""
    from outlier_checks.common.locations import without_credentials
    from outlier_checks.review.run_history import history

    batches = history(runs, ledger)
    echo(repr(batches))
    if out:
        batches.write(out)
        echo(f"Wrote {without_credentials(out)}")

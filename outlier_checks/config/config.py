"""A whole rules file."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from pydantic import AfterValidator, Field, PlainValidator, WithJsonSchema

from outlier_checks.common.errors import did_you_mean
from outlier_checks.common.locations import LocationSetting
from outlier_checks.common.read_options import ReadOptions
from outlier_checks.common.value_types import (
    PERCENT_SCHEMA,
    WRITTEN,
    Percent,
    Settings,
    is_percent,
    parse_number,
    parse_share,
)
from outlier_checks.config.batches import BatchOptions
from outlier_checks.config.report import ReportOptions
from outlier_checks.config.rule import Expression, Names, Rule
from outlier_checks.expressions.parse import parse_expression

_MAX_CANDIDATES = 60


def _parse_max_removed(value: Any) -> int | Percent:
    if is_percent(value) or 0 < (number := parse_number(value)) < 1:
        return parse_share(value)
    if number == 1 and "." in str(value):
        raise ValueError(f"{value} could be one row or all rows. Write 1 or 100%.")
    if not isinstance(number, int) or number < 0:
        raise ValueError(f"{value} is neither a count of rows nor a share such as 2%.")
    return number


_MaxRemoved = Annotated[
    int | Percent,
    PlainValidator(_parse_max_removed),
    WRITTEN,
    WithJsonSchema({"anyOf": [PERCENT_SCHEMA, {"type": "number", "minimum": 0}]}),
]


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        hint = did_you_mean(name, (zone for zone in available_timezones() if "/" in zone))
        raise ValueError(f"{name!r} is not a time zone.{hint} Write one such as Europe/Paris.") from None
    return name


class FileSettings(Settings):
    """Everything but the rules."""

    name: str | None = Field(
        None, description="Tells these rules' runs from others in one folder. By default this file's name."
    )
    key: Names = Field((), description="The columns that name a row in reports and decisions.")
    baseline: LocationSetting | None = Field(
        None, description="Relative to this file. Without it a batch judges itself."
    )
    ledger: LocationSetting | None = Field(None, description="Review decisions. By default beside this file.")
    max_removed: _MaxRemoved | None = Field(
        None,
        description="The run fails when more rows are quarantined or dropped. "
        "By default 10% once more than 10 rows are, and half in any case.",
    )
    batches: BatchOptions = Field(default_factory=BatchOptions)
    timezone: Annotated[str, AfterValidator(_known_zone)] | None = Field(
        None, description="The clock for timestamps that carry a zone or an offset, such as Asia/Seoul."
    )
    read: ReadOptions = Field(default_factory=ReadOptions)
    report: ReportOptions = Field(default_factory=ReportOptions)
    derive: dict[str, Expression] = Field({}, description="SQL expressions, usable like columns.")


def derivation_order(derive: dict[str, str]) -> list[str]:
    """Each derived column after those it uses. Its own name means the input column. Raises CycleError."""
    uses = {
        name: [used for used in parse_expression(text).columns() if used in derive and used != name]
        for name, text in derive.items()
    }
    return list(TopologicalSorter(uses).static_order())


class Config(FileSettings):
    rules: dict[str, Rule]
    # By column. `missing` in one rule holds for every rule that reads the column, also in `with_rules`.
    missing_values: dict[str, tuple[str, ...]] = Field({}, exclude=True)
    conditions: tuple[str, ...] = Field((), exclude=True)  # to evaluate besides each rule's `where`

    @property
    def identity(self) -> str:
        return self.name or ", ".join(sorted(self.rules))

    @cached_property
    def judged_columns(self) -> dict[str, set[str | None]]:
        """Each with the `where` of every rule that judges it."""
        columns: dict[str, set[str | None]] = {}
        for rule in self.rules.values():
            for name in rule.columns:
                columns.setdefault(name, set()).add(rule.where)
        return columns

    @cached_property
    def needed_columns(self) -> dict[str, set[str | None]]:
        """The judged columns, those that predict them, and the time: a gap in any leaves a row unchecked."""
        columns: dict[str, set[str | None]] = {self.batches.time: {None}} if self.batches.time else {}
        for rule in self.rules.values():
            for name in (*rule.columns, *rule.inputs):
                columns.setdefault(name, set()).add(rule.where)
        return columns | self.judged_columns

    @cached_property
    def segments(self) -> tuple[str, ...]:
        """The columns whose values name the sources that can break alone."""
        if self.batches.segments is not None:
            return self.batches.segments
        return tuple(dict.fromkeys(rule.by[0] for rule in self.rules.values() if rule.by))

    def derived_for(self, names: Iterable[str]) -> dict[str, str]:
        """The derived columns behind these names, in the order to compute them."""
        needed, order = set(names), derivation_order(self.derive)
        for name in reversed(order):
            if name in needed:
                needed.update(parse_expression(self.derive[name]).columns())
        return {name: self.derive[name] for name in order if name in needed}

    def inputs_of(self, names: Iterable[str]) -> list[str]:
        """The input columns behind these names."""
        names = list(names)
        inputs = [name for name in names if name not in self.derive]
        for name, text in self.derived_for(names).items():
            inputs += [
                used for used in parse_expression(text).columns() if used not in self.derive or used == name
            ]
        return list(dict.fromkeys(inputs))

    @cached_property
    def named_columns(self) -> list[str]:
        names = [name for rule in self.rules.values() for name in rule.reads()]
        names += [name for text in self.conditions for name in parse_expression(text).columns()]
        return list(dict.fromkeys([*names, *self.segments, *filter(None, [self.batches.time])]))

    @cached_property
    def rule_inputs(self) -> list[str]:
        """The input columns that the rules need."""
        return self.inputs_of(self.named_columns)

    @cached_property
    def run_inputs(self) -> list[str]:
        """The input columns that a run needs: those of the rules, and the key."""
        return list(dict.fromkeys([*self.rule_inputs, *self.key]))

    def most_removed(self, rows: int) -> int:
        """How many of so many rows a passing run may quarantine or drop."""
        if self.max_removed is None:
            return min(max(rows // 10, 10), rows // 2)
        if isinstance(self.max_removed, Percent):
            return int(rows * self.max_removed + 1e-9)  # 29% of 100 is 28.999... in floating point
        return self.max_removed

    @property
    def removal_limit(self) -> str:
        """`max_removed` in words."""
        return "10%" if self.max_removed is None else str(self.max_removed)

    def with_inputs(self, chosen: Mapping[str, Iterable[str]]) -> "Config":
        """Give the rules that leave their inputs to the fit these columns, by rule."""
        rules = dict(self.rules)
        for name, columns in chosen.items():
            rules[name] = rules[name].model_copy(update={"chosen_inputs": tuple(columns)})
        return self.with_rules(rules.values(), self.conditions) if chosen else self

    def with_candidate_inputs(self, names: Sequence[str]) -> "Config":
        """For a fit: rules that leave their inputs to it get the data's other columns to choose from."""
        taken = {*self.key, *self.derive}
        folded = {name.strip().casefold(): name for name in self.named_columns}
        spelt = [folded.get(name.strip().casefold(), name) for name in names]  # as the rules spell them
        return self.with_inputs(
            {
                rule.name: [name for name in spelt if name not in {*taken, *rule.columns, *rule.by}][
                    :_MAX_CANDIDATES
                ]
                for rule in self.rules.values()
                if rule.method.inputs is None
            }
        )

    def with_rules(self, rules: Iterable[Rule], conditions: tuple[str, ...] = ()) -> "Config":
        settings = {name: getattr(self, name) for name in FileSettings.model_fields}
        return Config(
            **settings,
            rules={rule.name: rule for rule in rules},
            missing_values=self.missing_values,
            conditions=conditions,
        )

    def as_mapping(self) -> dict[str, Any]:
        """Plain data that loads back to the same rules."""
        settings = self.model_dump(mode="json", exclude={"rules"}, exclude_defaults=True)
        settings = {name: value for name, value in settings.items() if value != {}}
        return {**settings, "rules": {name: rule.as_mapping() for name, rule in self.rules.items()}}

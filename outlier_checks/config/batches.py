"""The `batches:` section: how to date a batch, and what each batch check does."""

import re
from datetime import timedelta
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, WithJsonSchema, model_validator

from outlier_checks.common.locations import LocationSetting
from outlier_checks.common.value_types import (
    WRITTEN,
    Settings,
    as_written,
    is_percent,
    parse_duration,
    parse_number,
    parse_share,
)
from outlier_checks.config.rule import Name, Names

_SHARE_CHECKS = ("missing", "constant", "duplicates", "new_groups")


def parse_period(value: Any) -> str:
    """A length of time as Polars spells it. Days, weeks, months, quarters and years follow the calendar."""
    if re.fullmatch(r"[1-9]\d{0,3}(d|w|mo|q|y)", str(value)):
        return value
    try:
        period = parse_duration(value)
    except ValueError:
        period = timedelta(0)
    if period < timedelta(seconds=1) or period.microseconds:
        raise ValueError(f"{value!r} is not a length of time for a batch. Write it like 1h, 1d, 1w or 1mo.")
    return as_written(period)


def _as_settings(value: Any) -> Any:
    """`level: warn` is short for `level: {action: warn}`. Some YAML readers make off a boolean."""
    if isinstance(value, bool):
        value = "fail" if value else "off"
    return {"action": "fail" if value == "on" else value} if isinstance(value, str) else value


_Limit = Annotated[
    float,
    PlainValidator(lambda value: parse_share(value) if is_percent(value) else parse_number(value)),
    WRITTEN,
    WithJsonSchema({"type": ["number", "string"]}),
]


class CheckOptions(Settings):
    """What one batch check does, and fixed limits in place of the learnt ones."""

    action: Literal["fail", "warn", "off", "quarantine"] = "fail"
    min: _Limit | None = None
    max: _Limit | None = None


_Check = Annotated[
    CheckOptions,
    BeforeValidator(
        _as_settings,
        json_schema_input_type=CheckOptions | Literal["fail", "warn", "off", "quarantine", False],
    ),
    Field(default_factory=CheckOptions),
]


class BatchChecks(Settings):
    """All checks are on, and fail the run, unless set to warn or off."""

    rows: _Check
    missing: _Check
    constant: _Check
    level: _Check
    duplicates: _Check
    new_groups: _Check
    stale: _Check
    silent: _Check
    segment: _Check
    relation: _Check

    @model_validator(mode="after")
    def _possible(self) -> Self:
        for name, check in self:
            limits = [limit for limit in (check.min, check.max) if limit is not None]
            if check.action == "quarantine" and name != "segment":
                raise ValueError(
                    f"{name} concerns the whole batch, so it cannot quarantine. Use fail or warn."
                )
            if limits and name not in ("rows", "level", *_SHARE_CHECKS):
                raise ValueError(f"{name} takes no min or max. Use fail, warn or off.")
            if name in _SHARE_CHECKS and (check.min is not None or not 0 <= (check.max or 0) <= 1):
                raise ValueError(f"{name} takes only a max, as a share of the rows such as 20%.")
            if name not in _SHARE_CHECKS and any(map(is_percent, limits)):
                raise ValueError(f"the limits of {name} are numbers, not percentages.")
            if limits != sorted(limits):
                raise ValueError(f"the min of {name} is above its max. Swap them.")
        return self


class BatchOptions(Settings):
    """Compare each batch with earlier ones."""

    time: Name | None = Field(
        None, description="The column that dates a batch, and cuts a history into batches."
    )
    every: Annotated[str, BeforeValidator(parse_period)] = Field("1d", description="The period of one batch.")
    history: LocationSetting | None = Field(
        None, description="A folder of run folders, so that expectations follow the recent batches."
    )
    segments: Names | None = Field(
        None, description="Columns of sources that can break alone. By default each rule's first by column."
    )
    checks: BatchChecks = Field(default_factory=lambda: BatchChecks.model_validate({}))

    @cached_property
    def is_on(self) -> bool:
        """Whether any batch check is. If none is, a batch is not measured, and even an empty one passes."""
        return any(check.action != "off" for name, check in self.checks if name != "relation")

    @model_validator(mode="after")
    def _is_dated(self) -> Self:
        if not self.time and (self.history or self.every != "1d"):
            raise ValueError("every and history need the column that dates a batch. Add time: COLUMN.")
        return self

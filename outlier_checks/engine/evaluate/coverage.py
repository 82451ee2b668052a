"""How many rows a rule checked, flagged and skipped, and why."""

from dataclasses import dataclass
from typing import Any

SKIP_REASONS = {
    "missing": "missing values",
    "excluded": "outside where",
    "unfitted": "too few rows to compare with",
}


@dataclass(frozen=True)
class Coverage:
    checked: int = 0
    flagged: int = 0
    missing: int = 0
    excluded: int = 0
    unfitted: int = 0
    fell_back: int = 0  # checked against a wider group than their own
    idle: tuple[str, ...] = ()  # columns of which no value was checked
    note: str | None = None
    cannot_fire: str | None = None  # a warning that holds only if no part of the batch has a finding

    @property
    def skipped(self) -> int:
        return self.missing + self.excluded + self.unfitted

    @property
    def share(self) -> float:
        return self.flagged / max(self.checked, 1)

    def __add__(self, other: "Coverage") -> "Coverage":
        counts = {
            name: getattr(self, name) + getattr(other, name)
            for name in ("checked", "flagged", "fell_back", *SKIP_REASONS)
        }
        idle = tuple(name for name in self.idle if name in other.idle)
        return Coverage(
            **counts,
            idle=idle,
            note=self.note or other.note,
            cannot_fire=self.cannot_fire or other.cannot_fire,
        )

    @property
    def why_skipped(self) -> str:
        counts = (
            f"{rows:,} {reason}" for name, reason in SKIP_REASONS.items() if (rows := getattr(self, name))
        )
        return ", ".join(text.removesuffix("s") if text.startswith("1 ") else text for text in counts)

    @property
    def warning(self) -> str | None:
        warnings = []
        if not self.checked:
            warnings.append(f"checked nothing ({self.why_skipped or 'no rows'})")
        elif self.idle:
            warnings.append(f"checked no value of {', '.join(self.idle)}")
        if self.fell_back == self.checked > 0:
            warnings.append(
                "compared every row with a wider group, since its own was too small or not in the baseline"
            )
        return (
            "; ".join(filter(None, [*warnings, (not self.flagged and self.cannot_fire) or self.note])) or None
        )

    def as_record(self, rule: str) -> dict[str, Any]:
        names = ("checked", "flagged", "skipped", *SKIP_REASONS, "fell_back")
        return {"rule": rule, **{name: getattr(self, name) for name in names}, "note": self.warning}

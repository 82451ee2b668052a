"""The `report:` section."""

from pydantic import Field

from outlier_checks.settings import Settings


class ReportOptions(Settings):
    """What the report shows."""

    charts: dict[str, tuple[str, ...]] = Field({}, description="More charts, by rule.")

"""The `read:` section: only what a file cannot tell about itself."""

from typing import Literal

from pydantic import Field

from outlier_checks.settings import Settings


class ReadOptions(Settings):
    """How to read text and workbooks."""

    encoding: str = Field("utf-8", description="Used where the file has no byte-order mark.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark of numbers in text.")
    date_order: Literal["day_first", "month_first"] | None = Field(
        None, description="Whether 01/02/2024 is the 1st of February or the 2nd of January."
    )

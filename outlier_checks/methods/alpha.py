"""The setting that statistical tests share: the chance of a false alarm."""

from typing import Annotated

from pydantic import AfterValidator

from outlier_checks.common.value_types import Percent, Share


def _open_share(share: Percent) -> Percent:
    if not 0 < share < 1:
        raise ValueError(f"{share} is not above 0% and below 100%. Give a chance such as 0.01.")
    return share


Alpha = Annotated[Share, AfterValidator(_open_share)]

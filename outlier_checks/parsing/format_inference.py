"""Infers a column's format by counting its cells, so that a few odd cells do not decide it."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Generic, NamedTuple, TypeVar

from outlier_checks.common.errors import DataError

Choice = TypeVar("Choice")

ENOUGH_VOTES = 10
_AMBIGUOUS_CELLS_PER_VOTE = 20
_AMBIGUOUS_CELLS_PER_VOTE_AGAINST_HINT = 3


class AmbiguousFormat(DataError):
    """Cells can be read in two ways, and neither the data nor a setting says which."""


class MajorityVote(Generic[Choice]):
    """Chooses one aspect of a format, such as the decimal mark. A clear majority of enough cells is final."""

    def __init__(self, given: Choice | None = None) -> None:
        self.choice = given
        self.settled = given is not None
        self.votes: Counter[Choice] = Counter()

    def add(self, votes: Mapping[Choice, int], among: int) -> None:
        """Count the votes that `among` cells gave."""
        if self.settled or not any(votes.values()):
            return
        self.votes.update(votes)
        leader, count = self.votes.most_common(1)[0]
        if self.choice is None or count > self.votes[self.choice]:
            self.choice = leader
        self.settled = self.is_clear and (count >= ENOUGH_VOTES or count >= max(2, among / 2))

    @property
    def is_clear(self) -> bool:
        return self.choice is not None and 2 * self.votes[self.choice] > self.votes.total()


class FormatVotes(NamedTuple):
    """Counts of cells for a choice between two readings, such as day first and month first."""

    votes: dict[str, int]  # cells that fit only one reading
    ambiguous: int  # cells that fit both, with different values
    example: str  # one of those
    alike: set[str]  # readings proved by a cell of the same shape as the ambiguous ones, so not by a typo

    def clear_reading(self, among: int) -> str | None:
        """The reading that a sample of `among` cells clearly has."""
        leader = max(self.votes, key=self.votes.__getitem__)
        count = self.votes[leader]
        return leader if count >= max(1, among / 10, 0.9 * sum(self.votes.values())) else None


def decide(
    vote: MajorityVote[str],
    counted: FormatVotes,
    among: int,
    neighbours: Callable[[], set[str]],
    hint: str | None = None,
) -> bool:
    """Update `vote`, and return whether the cells can now be read.

    If the column's own cells are not enough, the other columns and the file's `hint` must all agree.
    """
    if not counted.ambiguous:
        vote.add(counted.votes, among)
        return True
    votes = vote.votes + Counter(counted.votes)
    (leader, count), *_ = votes.most_common(1) or [("", 0)]
    convincing = 2 * count > votes.total() and count * _AMBIGUOUS_CELLS_PER_VOTE >= counted.ambiguous
    readings = {leader} if convincing else counted.alike | neighbours()
    if hint and not (convincing and count * _AMBIGUOUS_CELLS_PER_VOTE_AGAINST_HINT >= counted.ambiguous):
        readings.add(hint)
    if len(readings) != 1:
        return False
    vote.votes, vote.choice, vote.settled = votes, readings.pop(), True
    return True

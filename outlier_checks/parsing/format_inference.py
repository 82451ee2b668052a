"""How a column's cells decide its format, so that a few strays never do."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Generic, NamedTuple, TypeVar

from outlier_checks.common.errors import DataError

Choice = TypeVar("Choice")

ENOUGH_VOTES = 10
_AMBIGUOUS_CELLS_PER_VOTE = 20
_AMBIGUOUS_CELLS_PER_VOTE_AGAINST_HINT = 3


class AmbiguousFormat(DataError):
    """Cells can be read in two ways, and nothing says which."""


class Poll(Generic[Choice]):
    """One aspect of a format. The majority leads, and once it is more than a few strays it is final."""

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
    """What cells say about a choice between two readings."""

    votes: dict[str, int]  # cells that fit only one reading
    ambiguous: int  # cells that fit both, with different values
    example: str  # one of those
    alike: set[str]  # readings backed by a cell that looks like the ambiguous ones, so is hardly a stray

    def opinion(self, among: int) -> str | None:
        """The reading that a sample of `among` cells clearly has."""
        leader = max(self.votes, key=self.votes.__getitem__)
        count = self.votes[leader]
        return leader if count >= max(1, among / 10, 0.9 * sum(self.votes.values())) else None


def decide(
    poll: Poll[str],
    evidence: FormatVotes,
    among: int,
    neighbours: Callable[[], set[str]],
    hint: str | None = None,
) -> bool:
    """Whether the cells can now be read. Where they say too little, all other evidence must agree."""
    if not evidence.ambiguous:
        poll.add(evidence.votes, among)
        return True
    votes = poll.votes + Counter(evidence.votes)
    (leader, count), *_ = votes.most_common(1) or [("", 0)]
    convincing = 2 * count > votes.total() and count * _AMBIGUOUS_CELLS_PER_VOTE >= evidence.ambiguous
    readings = {leader} if convincing else evidence.alike | neighbours()
    if hint and not (convincing and count * _AMBIGUOUS_CELLS_PER_VOTE_AGAINST_HINT >= evidence.ambiguous):
        readings.add(hint)
    if len(readings) != 1:
        return False
    poll.votes, poll.choice, poll.settled = votes, readings.pop(), True
    return True

"""The method `category`: a word that is never or hardly ever seen, in a column where new words are rare."""

from collections.abc import Collection, Iterable, Mapping
from difflib import SequenceMatcher
from typing import Any, ClassVar, Literal

from outlier_checks.methods.base import Method

_MAX_NEW = 0.005  # the share of rows with a new word, above which the vocabulary is open
_MAX_WORDS, _SHORT_LIST = 5_000, 30
_RARE, _FAR_MORE_COMMON = 0.002, 30
_ALIKE = 0.6  # difflib's ratio
_MAX_COMPARED = 200  # known words, the most common ones, that a word is compared with


class Category(Method):
    """Flags a never-seen or very rare word, and suggests the nearest known one."""

    method: Literal["category"] = "category"
    only_typos: bool = False  # a new word passes, unless it is a known one but for a letter

    evaluator: ClassVar[str] = "category"
    judges_words: ClassVar[bool] = True
    refused_settings: ClassVar[tuple[str, ...]] = ("side", "votes", "window", "transform")
    summary: ClassVar[str] = "Flags a word that the history never or hardly ever has."

    def fit(self, counts: Mapping[str, int]) -> dict[str, Any]:
        """`rows`, and unless the vocabulary is open, the counts of the `known` and of the `rare` words.

        Words seen once tell how often a new word comes. Misspellings of common words do not count as new.
        """
        rows, by_count = sum(counts.values()), sorted(counts, key=lambda word: (-counts[word], word))
        if len(counts) > min(_MAX_WORDS, rows / 2):
            return {"rows": rows}
        # Among many words a rare one is natural, and one letter of a short code makes another code.
        is_short_list = sum(count > 1 for count in counts.values()) <= _SHORT_LIST
        typos = {
            word
            for word in by_count
            if counts[word] <= max(1, _RARE * rows)
            and (len(word) > 4 or (counts[word] == 1 and is_short_list))
            and not word.isdigit()
            and nearest(
                word,
                [
                    each
                    for each in by_count[:_MAX_COMPARED]
                    if counts[each] >= _FAR_MORE_COMMON * counts[word]
                ],
                0.75,
            )
        }
        once = {word for word in counts.keys() - typos if counts[word] == 1}
        if len(once) > max(1, _MAX_NEW * rows) and not self.only_typos:
            return {"rows": rows}
        rare = typos | (once if is_short_list and not self.only_typos else set())
        return {
            "rows": rows,
            "known": {word: counts[word] for word in by_count if word not in rare},
            "rare": {word: counts[word] for word in sorted(rare)},
        }


def is_misspelt(words: Iterable[str], known: Collection[str]) -> list[bool]:
    """Whether each word is a known one but for one letter, or two swapped. Short words are so by chance."""

    def with_a_letter_less(word: str) -> set[str]:
        word = word.casefold()[:200]
        return {word[:at] + word[at + 1 :] for at in range(len(word) + 1)}

    near_known = {variant for word in known if len(word) > 4 for variant in with_a_letter_less(word)}
    return [not near_known.isdisjoint(with_a_letter_less(word)) for word in words]


def nearest(word: str, known: Collection[str], least: float = _ALIKE) -> str | None:
    """The most similar of the `known` words, which come most common first; None if none is similar."""
    matcher, best, likeness = SequenceMatcher(b=word.casefold()[:200]), None, least - 1e-9
    for each in list(known)[:_MAX_COMPARED]:
        if len(word) <= 4 and word[:1].casefold() != each[:1].casefold() and word[-1:] != each[-1:]:
            continue  # short codes share letters by chance
        matcher.set_seq1(each.casefold()[:200])
        if (
            matcher.real_quick_ratio() > likeness
            and matcher.quick_ratio() > likeness
            and matcher.ratio() > likeness
        ):
            best, likeness = each, matcher.ratio()
    return best

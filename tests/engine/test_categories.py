import numpy as np
import polars as pl

from tests.support import flagged, run

HISTORY = {"payment": ["credit card"] * 2000 + ["cash"] * 1200 + ["voucher"] * 50}
RULES = {"payment": "category"}


def test_a_new_word_is_flagged_with_the_nearest_known_one():
    found = run(
        RULES, {"payment": ["cash", "credit crad", None, " cash ", "bitcoin", "CASH"]}, HISTORY
    ).findings
    assert found.select("row", "original", "suggested_text").rows() == [
        (1, "credit crad", "credit card"),
        (4, "bitcoin", None),
        (5, "CASH", "cash"),
    ]
    assert (
        found["reason"][0]
        == "payment 'credit crad' was never seen in 3,250 baseline rows: probably 'credit card'"
    )


def test_misspellings_in_the_history_are_not_learnt_and_do_not_open_the_vocabulary():
    typos = [f"credit car{letter}" for letter in "abcefghijklmnopqrstuvwxyz"] + ["credt card"] * 3
    dirty = {"payment": HISTORY["payment"] + typos}
    assert flagged(RULES, dirty) == list(range(3250, 3250 + len(typos)))
    assert flagged(RULES, {"payment": ["voucher", "credt card"]}, dirty) == [1]


def test_an_open_vocabulary_is_left_alone():
    names = [f"name {number}" for number in np.random.default_rng(0).zipf(1.3, 3000)]
    result = run({"name": "category"}, {"name": ["someone new"]}, {"name": names})
    assert result.findings.is_empty() and "new words are common" in result.notes[0]


def test_each_group_has_its_own_words_and_numbers_can_be_words():
    history = {"country": ["FR", "US"] * 100, "vat": [20, 0] * 100}
    batch = {"country": ["FR", "US", "DE"], "vat": ["20", "20", "19"]}
    found = run({"vat": {"method": "category", "by": "country"}}, batch, history).findings
    assert found.select("row", "group").rows() == [(1, "country=US"), (2, "all rows")]


def test_blank_empties_the_cell_and_declared_words_are_missing():
    rules = {"payment": {"method": "category", "action": "blank", "missing": "unknown"}}
    result = run(rules, pl.DataFrame({"payment": ["cash", "csah", "unknown"]}), HISTORY)
    assert result.clean["payment"].to_list() == ["cash", None, "unknown"]


def test_only_typos_lets_new_words_pass():
    rng = np.random.default_rng(0)
    villages = ["".join(rng.choice(list("abcdefghij"), 9)) for _ in range(40)]
    history = {"town": ["Sacramento"] * 600 + ["Roseville"] * 300 + villages}
    batch = {"town": ["Roseville", "Sacrametno", "Folsom", "Rosevile"]}
    assert flagged({"town": "category"}, batch, history) == []
    found = run({"town": {"method": "category", "only_typos": True}}, batch, history)
    assert found.findings.select("row", "suggested_text").rows() == [(1, "Sacramento"), (3, "Roseville")]

import pytest

import outlier_checks as oc


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "rules.yaml").write_bytes(text.encode(encoding))
        return oc.load(tmp_path / "rules.yaml")

    return load


@pytest.fixture
def error_of(load):
    def error_of(text, encoding="utf-8"):
        with pytest.raises(oc.ConfigError) as caught:
            load(text, encoding)
        return str(caught.value)

    return error_of


def test_scalars_mean_what_their_author_meant(load):
    rules = load("rules:\n  no: iqr\n  2024: {method: range, min: 010, max: 1e3, by: on}\n").rules
    assert [rule.columns for rule in rules.values()] == [("no",), ("2024",)]
    assert (rules["2024"].method.min, rules["2024"].method.max, rules["2024"].by) == (10, 1000, ("on",))


def test_no_method_means_auto(load):
    rules = load("rules:\n  a:\n  b: {by: g}\n").rules
    assert [rule.method.method for rule in rules.values()] == ["auto", "auto"]


def test_every_problem_is_reported_at_once_with_line_and_suggestion(error_of):
    message = error_of(
        "max_remove: 2%\n"
        "rules:\n"
        "  a: irq\n"
        "  b: {method: iqr, treshold: 2, action: quarantin}\n"
        "  b: mad\n"
        "  c: {method: range, min: 5, max: 1}\n"
        "  d:\n"
        "    method: zscore\n"
        "    threshold: yes\n"
        "    votes: 2\n"
    )
    for line, words in [
        (1, "Did you mean 'max_removed'?"),
        (3, "Did you mean 'iqr'?"),
        (4, "Did you mean 'threshold'?"),
        (4, "Did you mean 'quarantine'?"),
        (5, "repeats the key on line 4"),
        (6, "min (5) is above max (1)"),
        (9, "'yes' is not a number"),
        (10, "2 votes"),
    ]:
        assert any(f"rules.yaml:{line}:" in each and words in each for each in message.splitlines()), words


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("{method: iqr, threshold: -1}", "greater than 0"),
        ("{method: iqr, threshold: .nan}", "not a number"),
        ("{method: iqr, threshold: nan}", "not a finite number"),
        ("{method: iqr, threshold: }", "has no value"),
        ("{method: iqr, min: 0}", "belongs to: range"),
        ("range", "needs min, max or both"),
        ("{method: range, min: 0, side: upper}", "no upper limit"),
        ("{method: range, min: 0, max: 2h}", "of one kind"),
        ("{method: percentile, upper: 99}", "Did you mean 99%?"),
        ("{method: percentile, lower: 60%, upper: 40%}", "must be below"),
        ("{action: interpolate}", "needs an order"),
        ("{column: a, columns: [b]}", "either column"),
        ("{columns: [a, a]}", "listed twice"),
        ("{columns: []}", "empty"),
        ("{by: x}", "also the judged column"),
        ("{window: {order: t, sise: 5}}", "Did you mean 'size'?"),
        ("{window: {order: t, size: 2}}", "3 to 20,000 rows"),
        ("{window: {order: t, size: soon}}", "not a duration"),
        ("{method: esd, window: {order: t, size: 9}}", "takes no window"),
        ("{method: bagplot, columns: [a, b, c]}", "exactly 2 columns"),
        ("{method: knn, columns: [a, b], action: clip}", "no bound to clip to"),
        ("{method: knn, columns: [a, b], votes: 2}", "takes no votes"),
        ("{where: 'a >'}", "not a SQL expression"),
        ("[iqr]", "expected 'name: value'"),
    ],
)
def test_impossible_settings_are_refused(error_of, rule, words):
    message = error_of(f"rules:\n  x: {rule}\n")
    assert "rules.yaml:2:" in message
    assert words in message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        ("key: id\n", "there are none"),
        ("key:\nrules: {x: iqr}", "has no value"),
        ("rules:\n\tx: iqr\n", "spaces, not tabs"),
        ("```yaml\nrules: {x: iqr}\n```\n", "code fence"),
        ("max_removed: 1.0\nrules: {x: iqr}", "Write 1 or 100%"),
        ("max_removed: 120%\nrules: {x: iqr}", "between 0% and 100%"),
        ("timezone: Europe/Pari\nrules: {x: iqr}", "Europe/Paris"),
        ("derive: {a: b + 1, b: a + 1}\nrules: {a: iqr}", "in a circle"),
        ("derive: {a: b + 1}\nrules: {a: {action: clip}}", "no cell to clip"),
        ("rules: !!python/object/apply:os.getcwd []", "there are none"),
    ],
)
def test_broken_files_name_the_cause(error_of, text, words):
    assert words in error_of(text)


def test_a_wrong_default_is_reported_once(error_of):
    assert error_of("defaults: {action: keep}\nrules: {a: iqr, b: iqr}").count("'keep'") == 1


def test_defaults_apply_to_the_rules_that_can_take_them(load):
    rules = load(
        "defaults: {method: iqr, threshold: 2, side: upper, action: warn}\n"
        "rules: {a: , b: mad, c: {action: drop}, d: {method: knn, columns: [a, b]}}"
    ).rules
    assert [rule.method.threshold for rule in rules.values()] == [2, 3.5, 2, None]
    assert [rule.action for rule in rules.values()] == ["warn", "warn", "drop", "warn"]
    assert [rule.side for rule in rules.values()] == ["upper", "upper", "upper", "both"]


def test_anchors_and_merges_work(load):
    rules = load("rules:\n  a: &wide {method: iqr, threshold: 3}\n  b: {<<: *wide, action: warn}\n").rules
    assert (rules["b"].method.threshold, rules["b"].action) == (3, "warn")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_files_as_editors_save_them(load, encoding, line_end):
    assert list(load(f"---{line_end}rules:{line_end}  가격:\xa0iqr  # 원{line_end}", encoding).rules) == [
        "가격"
    ]


def test_other_encodings_are_not_guessed(error_of):
    assert "rules.yaml:2: the text is not UTF-8" in error_of("rules:\n  가격: iqr\n", "cp949")


def test_limits_of_size_and_nesting(error_of):
    laughs = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n" + "".join(
        f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 10)
    )
    assert "200,000 values" in error_of(laughs)
    assert "20 levels" in error_of("rules: " + "[" * 50 + "]" * 50)
    assert "nest" in error_of("rules: " + "[" * 100_000)
    assert "refers to itself" in error_of("rules: &r {x: *r}")
    assert "2,000,000 bytes" in error_of("#" * 2_000_001)
    assert "nests too deeply" in error_of(f"derive: {{a: '{'(' * 5000}b{')' * 5000}'}}\nrules: {{a: iqr}}")
    assert "nests too deeply" in error_of(f"derive: {{a: '{' + '.join(['b'] * 500)}'}}\nrules: {{a: iqr}}")


def test_paths_are_relative_to_the_rules_file(load, tmp_path):
    config = load("baseline: b.json\nrules: {x: iqr}").config
    assert (config.baseline, config.ledger) == (tmp_path / "b.json", tmp_path / "rules.decisions.db")


def test_a_missing_file_is_a_config_error(tmp_path):
    with pytest.raises(oc.ConfigError, match="No such file"):
        oc.load(tmp_path / "absent.yaml")


def test_repr_states_each_rule():
    checks = oc.load({"max_removed": "2%", "rules": {"x": {"method": "iqr", "by": "g"}}})
    assert repr(checks).splitlines() == [
        "Checks (no declared baseline, max_removed 2%)",
        "  x: iqr(threshold=1.5, by=['g']) on x -> quarantine",
    ]

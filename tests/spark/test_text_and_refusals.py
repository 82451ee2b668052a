import polars as pl
import pytest

import outlier_checks as oc


def partitions(spark, one, other):
    """A text column `x` with exactly these two partitions, which are equally long."""
    rows = spark.range(2 * len(one), numPartitions=2)
    return rows.selectExpr(f"split('{'|'.join(one + other)}', '[|]')[cast(id as int)] as x")


def at_most(limit):
    return oc.load({"rules": {"x": {"method": "range", "max": limit}}})


def test_a_partition_reads_ambiguous_text_as_the_whole_column_is_written(spark):
    result = at_most(1000).run(partitions(spark, ["1.500", *["7"] * 39], ["2,5", "3,25"] * 20))
    assert [row["value"] for row in result.findings.collect()] == [1500]


def test_partitions_that_settle_a_format_differently_are_an_error(spark):
    # The cells that tell are too few to be in the column's sample.
    cells = "case when id % 100000 >= 12 then '7' when id < 100000 then '1.500' else '2,5' end as x"
    data = spark.range(200_000, numPartitions=2).selectExpr(cells)
    with pytest.raises(oc.DataError, match=r"partitions of column 'x' mix .* `read: \{decimal"):
        at_most(1000).run(data)


def test_a_column_of_words_is_refused(spark):
    with pytest.raises(oc.DataError, match="Column 'x' is mostly not numbers"):
        at_most(1).run(partitions(spark, ["red", "1"], ["green", "blue"]))


def test_an_error_on_an_executor_arrives_as_ours(spark):
    checks = oc.load({"rules": {"id": "iqr"}})
    data = spark.range(3, numPartitions=1).selectExpr("timestamp_seconds(id) as id")
    with pytest.raises(
        oc.DataError, match=r"^Column 'id' holds timestamps, but its baseline was .* numbers.$"
    ):
        checks.run(data, checks.fit(pl.DataFrame({"id": [1, 2, 3]})))


@pytest.mark.parametrize(
    ("rule", "error", "message"),
    [
        (
            {"method": "mad", "column": "id", "window": {"order": "t", "size": 5}},
            oc.ConfigError,
            "'r' has a window",
        ),
        (
            {"column": "id", "order": "t", "action": "interpolate"},
            oc.ConfigError,
            "'r' has action interpolate",
        ),
        ({"method": "series", "column": "id", "order": "t"}, oc.ConfigError, "'r' has method series"),
        ({"column": "ID"}, oc.DataError, "no column 'ID'. Did you mean 'id'"),
        ({"column": "list"}, oc.DataError, "rules judge numbers"),
    ],
)
def test_what_spark_cannot_do_is_refused_by_name(spark, rule, error, message):
    with pytest.raises(error, match=message):
        oc.load({"rules": {"r": rule}}).run(spark.range(5).selectExpr("id", "id as t", "array(id) as list"))


def test_types_and_zones_that_only_java_knows_are_refused_by_name(spark):
    with pytest.raises(oc.DataError, match="Column 'age' holds interval year"):
        at_most(1).run(spark.range(5).selectExpr("id as x", "interval 1 year as age"))
    spark.conf.set("spark.sql.session.timeZone", "PST")
    try:
        with pytest.raises(oc.ConfigError, match="time zone 'PST'"):
            oc.load({"rules": {"x": "iqr"}}).fit(spark.range(5).selectExpr("timestamp_seconds(id) as x"))
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")

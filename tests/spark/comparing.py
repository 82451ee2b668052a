"""The local engine is the reference: a Spark run of the same rows must find the same."""

import polars as pl
from polars.testing import assert_frame_equal

OLDEST = pl.CompatLevel.oldest()


def to_spark(spark, frame, partitions=3):
    return spark.createDataFrame(frame.to_arrow(compat_level=OLDEST)).repartition(partitions)


def in_order(spark, frame, partitions=2):
    """The rows in their own order, so that they have the numbers that they have locally."""
    rows = spark.createDataFrame(frame.to_arrow(compat_level=OLDEST))
    return rows.repartitionByRange(partitions, "id").sortWithinPartitions("id").localCheckpoint()


def to_polars(frame):
    return pl.DataFrame(frame.toArrow())


def assert_same_findings(result, local, frame):
    """`frame` has the key `id`. Likely causes rest on a sample and on row order, so they may differ."""
    reason = pl.col("reason").str.replace("; likely .*", "")
    columns = ["key", "rule", "column", "value", "lower", "upper", "group", "action", "replacement", reason]
    expected = local.findings.with_columns(key=frame["id"].gather(local.findings["row"]).cast(pl.String))
    assert len(expected)
    assert_frame_equal(
        to_polars(result.findings).select(columns).sort("key", "rule", "column"),
        expected.select(columns).sort("key", "rule", "column"),
        rel_tol=1e-12,
    )
    assert result.rows == local.rows
    assert_frame_equal(to_polars(result.coverage), local.coverage)


def assert_same_statistics(baseline, local):
    for name, fit in local.fits.items():
        assert (baseline.fits[name].small_groups, baseline.fits[name].state) == (fit.small_groups, fit.state)
        for column, expected in fit.columns.items():
            found = baseline.fits[name].columns[column]
            assert (found.kind, found.profile.keys()) == (expected.kind, expected.profile.keys())
            if expected.groups is not None:
                assert_frame_equal(found.groups, expected.groups, rel_tol=1e-12, abs_tol=0)

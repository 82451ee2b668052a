"""Each tool's findings as sorted (row, rule, reason), to set beside those of `run`."""

import json
import subprocess
import sys
import uuid

import great_expectations as gx
import numpy as np
import pandas as pd
import polars as pl
import sqlalchemy as sa
from pandera.errors import SchemaErrors


def orders(rows=400, seed=0):
    """Two shops on different scales, with rows 3 and 7 planted."""
    random = np.random.default_rng(seed)
    shop = np.where(np.arange(rows) % 2, "north", "south")
    amount = np.where(shop == "north", 100, 500) + random.uniform(-10, 10, rows).round(2)
    frame = pd.DataFrame(
        {"id": np.arange(rows) + 1000, "shop": shop, "amount": amount, "weight": random.uniform(4, 6, rows)}
    )
    frame.loc[3, "amount"], frame.loc[7, "weight"] = 500.0, 60.0
    return frame


def _triples(table, *names):
    return sorted(zip(*(table[name].to_list() for name in names), strict=True))


def run_findings(checks, data, baseline=None):
    return _triples(checks.run(data, baseline).findings, "row", "rule", "reason")


def pandera_findings(schema, data):
    try:
        schema.validate(data, lazy=True)
    except SchemaErrors as errors:
        cases = errors.failure_cases
        columns = [cases[name].to_list() for name in ("index", "check", "failure_case")]
        return sorted(case for case in zip(*columns, strict=True) if not pd.isna(case[0]))
    return []


def both_backends(frame):
    return {"pandas": frame, "polars": pl.from_pandas(frame)}


def new_context(folder=None):
    context = (
        gx.get_context(mode="file", project_root_dir=folder) if folder else gx.get_context(mode="ephemeral")
    )
    context.variables.progress_bars = {"globally": False}
    return context


def frame_definition(context):
    source = context.data_sources.add_pandas(f"frames_{uuid.uuid4().hex[:6]}")
    return source.add_dataframe_asset("rows").add_batch_definition_whole_dataframe("all")


def checkpoint(context, suites, actions, data=None):
    data = data or frame_definition(context)
    definitions = [
        context.validation_definitions.add(
            gx.ValidationDefinition(name=suite.name, data=data, suite=context.suites.add(suite))
        )
        for suite in suites
    ]
    return context.checkpoints.add(
        gx.Checkpoint(name=suites[0].name, validation_definitions=definitions, actions=actions)
    )


def result_of(validation, rule):
    return next(each for each in validation.results if each.expectation_config.meta.get("rule") == rule)


def validate(suite, frame, result_format="COMPLETE"):
    batch = frame_definition(new_context()).get_batch({"dataframe": frame})
    return batch.validate(suite, result_format=result_format)


def validate_on_sqlite(suite, data, folder):
    address = f"sqlite:///{folder}/rows.db"
    data.to_sql("rows", sa.create_engine(address), index=False, if_exists="replace")
    source = new_context().data_sources.add_sqlite("db", connection_string=address)
    table = source.add_table_asset("rows", table_name="rows").add_batch_definition_whole_table("all")
    return table.get_batch().validate(suite, result_format="COMPLETE")


def exception_of(result):
    info = result.exception_info
    info = info if "raised_exception" in info else next(iter(info.values()))
    return info["exception_message"]


def gx_findings(validation, place=lambda finding: finding["row"]):
    assert not any(map(exception_of, validation.results)), list(map(exception_of, validation.results))
    details = [each.result.get("details", {}) for each in validation.results]
    return sorted((place(f), each["rule"], f["reason"]) for each in details for f in each.get("findings", []))


def in_new_process(code, folder):
    """Runs the code and returns the JSON that it prints last."""
    (folder / "job.py").write_text(code)
    done = subprocess.run([sys.executable, "job.py"], cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])

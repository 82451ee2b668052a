"""The answers of independent software, from ../shared/data/references.json."""

import json

import polars as pl

from tests.support import shared_path


def reference(name):
    """The entry of that name, and its rule's columns as a matrix."""
    entries = json.loads(shared_path("references.json").read_text())
    entry = next(entry for entry in entries if entry["name"] == name)
    columns = entry["rule"].get("columns") or [entry["rule"]["column"]]
    table = pl.read_csv(shared_path(entry["data"]), columns=columns)
    return entry, table.select(columns).to_numpy().astype(float)

"""Small stand-ins for the content of a run, so that the folder's own behaviour can be tested."""

import json

from outlier_checks.io.atomic import replacing_file
from outlier_checks.store.run_folder import RUN_FORMAT, RUN_FORMAT_VERSION
from outlier_checks.store.run_writer import replacing_folder

FILES = ["clean.csv", "quarantine.csv"]


def contents(label):
    summary = {
        "format": RUN_FORMAT,
        "format_version": RUN_FORMAT_VERSION,
        "files": FILES,
        "label": label,
        "run_id": label,
    }
    return {"summary.json": json.dumps(summary), **dict.fromkeys(FILES, label)}


def fill(folder, label):
    for name, text in contents(label).items():
        (folder / name).write_text(text)


def write_run(path, label, inputs=(), lock_seconds=0):
    with replacing_folder(path, inputs, lock_seconds) as staged:
        fill(staged, label)


def write_file(path, label):
    with replacing_file(path) as staged:
        staged.write_text(label)


def found(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


def names(folder):
    return sorted(entry.name for entry in folder.iterdir())

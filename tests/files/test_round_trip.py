"""Random tables in random dialects. The standard library writes the inputs and reads the outputs."""

import csv
import gzip
import io
import json
import random

import openpyxl
import pyarrow.parquet as pq
import pytest

from tests.files.helpers import OURS, REASON, lines, opened, save, split, write

PIECES = ["007", "1.50", "-3,5", "NA", "2024-01-31", " ", ",", ";", "\t", "|", '"', "\n", "\r\n", "\r"]
PIECES += ["é", "서", "=A1", "'", "\\", "null", "<r>", "&"]
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "gb18030"]


def random_table(rng):
    names = ["amount", *rng.sample(["Id", "a b", "x,y", 'q"', "größe", "two\nlines"], rng.randint(1, 5))]
    rng.shuffle(names)

    def cell(name):
        return (
            str(rng.randint(-99, 99))
            if name == "amount"
            else "".join(rng.choices(PIECES, k=rng.randint(0, 3)))
        )

    return names, [[cell(name) for name in names] for _ in range(rng.choice([0, 1, 5, 30]))]


def record(row, dialect):
    buffer = io.StringIO(newline="")
    csv.writer(buffer, delimiter=dialect["separator"], quoting=dialect["quoting"]).writerow(row)
    return buffer.getvalue().removesuffix("\r\n") + dialect["end"]


def random_file(rng, folder, names, rows):
    dialect = {
        "separator": rng.choice(",;\t|"),
        "quoting": rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "end": rng.choice(["\n", "\r\n", "\r"]),
        "encoding": rng.choice(ENCODINGS),
    }
    end, starts = dialect["end"], []
    content = rng.choice(["", "", f"Report{end}{end}", f"sep={dialect['separator']}{end}"]) + record(
        names, dialect
    )
    for row in rows:
        content += end * (rng.random() < 0.1)
        starts.append(len(io.StringIO(content, newline="").readlines()) + 1)
        content += record(row, dialect)
    data = (content.removesuffix(end) if rows and rng.random() < 0.2 else content).encode(dialect["encoding"])
    path = (
        save(folder / "in.csv.gz", gzip.compress(data))
        if rng.random() < 0.2
        else save(folder / "in.csv", data)
    )
    return path, dialect, starts


def decoded(path, encoding):
    return (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()).decode(encoding)


@pytest.mark.parametrize("seed", range(120))
def test_every_cell_comes_back_from_clean_plus_quarantine(tmp_path, seed):
    rng = random.Random(seed)
    chunk_bytes = rng.randint(1, 300) if seed % 2 else 1 << 20  # ends inside characters and quoted cells
    names, rows = random_table(rng)
    path, dialect, starts = random_file(rng, tmp_path, names, rows)
    read = {"encoding": "gb18030"} if dialect["encoding"] == "gb18030" else {}
    flags = [rng.random() < 0.3 for _ in rows]
    kept, flagged = ([row for row, flag in zip(rows, flags, strict=True) if flag == side] for side in (0, 1))

    def spelt(table):
        return "".join(record(row, dialect) for row in [names, *table])

    source = opened(path, chunk_bytes=chunk_bytes, **read)
    assert [[cell or "" for cell in row] for chunk in source.chunks() for row in chunk.cells().rows()] == rows
    assert lines(source) == starts
    clean, quarantine = split(source, tmp_path, flags)
    assert decoded(clean, dialect["encoding"]) == spelt(kept)
    stream = io.StringIO(decoded(quarantine, dialect["encoding"]), newline="")
    header, *held = csv.reader(stream, delimiter=dialect["separator"], strict=True)
    assert header == names + OURS
    assert [(row[:-3], row[-1]) for row in held] == [(row, REASON) for row in flagged]
    released = tmp_path / f"released.{source.extension}"
    write(opened(quarantine, [], **read), released, lambda chunk: chunk.drop(OURS))
    assert decoded(released, dialect["encoding"]) == spelt(flagged)


def independently_read(path):
    match path.name.partition(".")[2]:
        case "parquet":
            return [list(row.values()) for row in pq.read_table(path).to_pylist()]
        case "jsonl":
            return [list(json.loads(line).values()) for line in path.read_bytes().splitlines()]
        case "xlsx":
            rows = list(openpyxl.load_workbook(path).active.values)[1:]
            return [[cell and cell.replace("_x000D_", "\r") for cell in row] for row in rows]
    stream = io.StringIO(decoded(path, "utf-8"), newline="")
    return list(csv.reader(stream, delimiter="\t" if ".tsv" in path.name else ","))[1:]


FORMATS = ["csv", "tsv.gz", "parquet", "jsonl", "xlsx"]


@pytest.mark.parametrize("second", FORMATS)
@pytest.mark.parametrize("first", FORMATS)
def test_any_format_converts_to_any_other(tmp_path, first, second):
    rng = random.Random(first + second)
    names, rows = next(table for table in iter(lambda: random_table(rng), None) if len(table[1]) > 5)
    dialect = {"separator": ",", "quoting": csv.QUOTE_MINIMAL, "end": "\n"}
    path = save(tmp_path / "in.csv", "".join(record(row, dialect) for row in [names, *rows]))
    between = opened(write(opened(path), tmp_path / f"first.{first}"))
    assert between.names() == names
    out = write(between, tmp_path / f"second.{second}")
    assert [[cell or "" for cell in row] for row in independently_read(out)] == rows

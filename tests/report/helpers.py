import html
import json
import re
import xml.etree.ElementTree as ElementTree
from datetime import datetime, timedelta

import numpy as np
import polars as pl

import outlier_checks as oc


def measurements(rows=600, seed=0):
    """`x` is about 50 and `y` about twice that, but for row 7, where `x` is 120."""
    random = np.random.default_rng(seed)
    x = random.uniform(40, 60, rows).round(2)
    y = (2 * x + random.uniform(-5, 5, rows)).round(2)
    x[7] = 120
    at = np.datetime64("2024-01-01", "us") + np.arange(rows) * np.timedelta64(1, "h")
    return pl.DataFrame(
        {"at": at, "x": x, "y": y, "hour": np.arange(rows) % 24, "shop": np.arange(rows) // 24 % 3}
    )


def tills(seed, rows=900):
    random = np.random.default_rng(seed)
    amounts = random.normal(20, 3, rows).round(2)
    return pl.DataFrame({"id": np.arange(rows), "shop": random.integers(0, 9, rows), "amount": amounts})


def nights(count):
    """Batches for the history page. The third failed, with too few rows."""
    batches = []
    for day in range(count):
        rows, time = (1200 if day == 2 else 3000 + day), datetime(2019, 3, 1) + timedelta(day)
        metric = {
            "check": "rows",
            "column": None,
            "segment": None,
            "value": rows,
            "lower": 2900,
            "upper": 3600,
        }
        gaps = metric | {"check": "missing", "column": "amount", "value": 0.01, "lower": None, "upper": 0.2}
        batches.append(
            {
                "period": f"{time:%Y-%m-%d}",
                "time": time,
                "verdict": "failed" if day == 2 else "passed",
                "rows": rows,
                "flagged": 30,
                "undecided": day,
                "report": f"{day}.html",
                "incidents": [metric | {"action": "fail", "reason": "1,200 rows, too few"}] * (day == 2),
                "metrics": [gaps, metric],
                "coverage": [{"rule": "amount", "checked": rows, "flagged": 30}],
            }
        )
    return batches


def report_of(rules, data, folder, **settings):
    result = oc.load({"rules": rules, **settings}).run(data)
    return (result.write(folder / "run") / "report.html").read_text(encoding="utf-8")


def report_and_charts(rules, data, folder, **settings):
    page = report_of(rules, data, folder, **settings)
    return page, json.loads((folder / "run" / "charts.json").read_bytes())


def visible_text(page):
    page = re.sub(r"<(style|script)\b.*?</\1>", "", page, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def svg_texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def table_rows(page):
    return [int(row) for row in re.findall(r'<tr data-row="(\d+)"', page)]


def kinds_in(page):
    return [
        (int(rule), kind) for rule, kind in re.findall(r'<figure data-rule="(\d+)" data-kind="(\w+)"', page)
    ]

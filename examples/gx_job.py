"""Outlier rules in a Great Expectations Checkpoint, with Data Docs and a run folder. Writes under runs/."""

import os
from pathlib import Path

os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")

import great_expectations as gx
import numpy as np
import pandas as pd

import outlier_checks as oc
from outlier_checks.gx import WriteRunFolder

RULES = {
    "key": "order_id",
    "max_removed": "2%",
    "rules": {"amount": {"method": "iqr", "by": "shop"}, "weight": {"method": "mad", "action": "warn"}},
}


def orders(rows: int, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    shop = random.choice(["kiosk", "outlet"], rows)
    amount = np.where(shop == "kiosk", 8, 300) * random.uniform(0.8, 1.2, rows)
    weight = random.uniform(1, 3, rows)
    return pd.DataFrame({"order_id": range(rows), "shop": shop, "amount": amount, "weight": weight}).round(2)


checks = oc.load(RULES)
baseline = checks.fit(orders(5000, seed=1))

Path("runs").mkdir(exist_ok=True)
context = gx.get_context(mode="file", project_root_dir="runs")
source = context.data_sources.add_or_update_pandas("frames")
data = source.add_dataframe_asset("orders").add_batch_definition_whole_dataframe("today")
suite = context.suites.add_or_update(checks.to_gx(baseline, name="orders", gate=True))
definition = context.validation_definitions.add_or_update(
    gx.ValidationDefinition(name="orders", data=data, suite=suite)
)
actions = [gx.checkpoint.UpdateDataDocsAction(name="docs"), WriteRunFolder(folder="runs/orders")]
checkpoint = context.checkpoints.add_or_update(
    gx.Checkpoint(name="nightly", validation_definitions=[definition], actions=actions)
)

today = orders(200, seed=2)
today.loc[17, ["shop", "amount"]] = ["kiosk", 290.0]  # ordinary at the outlet, but not at the kiosk
result = checkpoint.run({"dataframe": today})

print("passed" if result.success else "failed")
print(*pd.read_parquet("runs/orders/quarantine.parquet")["_reason"], sep="\n")
print("Data Docs:", context.get_docs_sites_urls()[0]["site_url"])

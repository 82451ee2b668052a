key: id
baseline: orders.baseline.json
max_removed: 5%
batches:
  time: day
  history: runs
  checks:
    rows: warn
rules:
  amount: auto

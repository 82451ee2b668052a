"""What is kept between runs: baselines, run folders and the ledger."""

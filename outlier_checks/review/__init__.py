"""Decisions on flagged rows: the ledger, the review page and the release."""

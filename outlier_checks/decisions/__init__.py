"""Matches reviewers' decisions to rows, and applies them to a run."""

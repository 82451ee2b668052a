"""The adapters for pandera and Great Expectations. All verdicts come from the run loop."""

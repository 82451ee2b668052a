"""Helps to choose rules: `init` suggests them, and `backtest` shows what they would cost."""

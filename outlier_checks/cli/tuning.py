"""The commands init and backtest."""

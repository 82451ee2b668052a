"""Fits and evaluates one rule. Each family of methods has one evaluator."""

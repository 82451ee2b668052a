"""Fits and evaluates the rules that score several columns together."""

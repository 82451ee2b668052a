"""Fits and evaluates the rules that have bounds."""

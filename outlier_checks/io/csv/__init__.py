"""Reads and writes CSV and other separated text."""

"""Splits, metrics and drift."""

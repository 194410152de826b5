"""Fraud and credit models on Dagster that score in production as they did in the test."""

__version__ = "0.1.0"

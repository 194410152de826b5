"""Fraud and credit models on Dagster that score in production as they did in the test."""

"""Logistic regression that gains its columns in stages."""

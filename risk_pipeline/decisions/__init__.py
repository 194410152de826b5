"""Turning scores into decisions: rules, lists and limits."""

"""Derived columns, encodings and history."""

"""Rows that are scored as they happen: keeping them, and comparing them with the night's."""

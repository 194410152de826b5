"""Drafting a workflow from the user's own files."""

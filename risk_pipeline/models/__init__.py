"""The kinds of model that any recipe may use, each beside its settings."""

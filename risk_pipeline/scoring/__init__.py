"""Model versions, and the one route from rows to scores."""

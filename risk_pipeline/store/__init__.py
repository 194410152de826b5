"""The folder in which a workflow keeps its results."""

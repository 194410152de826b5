"""Reading the input tables, and telling what changed."""

"""Seeded generators. Each module has `generate(rows, seed)`, which returns its tables by name."""

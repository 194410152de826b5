"""Firms, goods and trade: the parts of a score, flags, roll-ups and what officers type."""

"""Scores, and all that is made from them."""

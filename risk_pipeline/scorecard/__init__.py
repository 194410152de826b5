"""Binning, points and exports of a card."""

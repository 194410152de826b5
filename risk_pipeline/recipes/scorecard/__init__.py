"""Points cards for lenders."""

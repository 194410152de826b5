"""What every fit step takes and returns."""

"""From stored features to a tested and numbered model."""

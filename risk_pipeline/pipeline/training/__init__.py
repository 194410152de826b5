"""From stored features to a judged and numbered model."""

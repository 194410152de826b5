"""A vote of models that each learn from a balanced set."""

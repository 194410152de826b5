"""What the members of the iterative combination share."""

"""One file a step, named as in workflow files: training rows in, a column set with reasons out."""

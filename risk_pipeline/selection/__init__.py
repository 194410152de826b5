"""One file a method: training rows in, a column set with reasons out."""

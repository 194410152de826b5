"""Writing results to SQL tables and to files for people."""

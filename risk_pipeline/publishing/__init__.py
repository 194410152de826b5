"""Writing results to SQL tables, to Parquet and Delta tables, and to files for people."""

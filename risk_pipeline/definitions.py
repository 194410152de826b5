"""The Dagster code location: every workflow of the working folder."""

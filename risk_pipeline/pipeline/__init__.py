"""A workflow's graph and the run that makes it, without Dagster."""

"""The Dagster graph: thin wrappers around the pipeline's stages."""

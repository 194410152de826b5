"""The stages of a workflow, which read and write its store. They know paths, but not Dagster."""

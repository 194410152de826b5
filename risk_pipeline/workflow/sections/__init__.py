"""Settings of the workflow file's sections."""

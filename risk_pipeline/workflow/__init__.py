"""The workflow file: its keys, recipes and checks. Nothing here imports a heavy library."""

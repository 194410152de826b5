"""Reading files and queries into typed tables, and keeping copies of what was read."""

"""Reading sources, joining them and publishing to SQL."""

"""The officer's page and its JSON API."""

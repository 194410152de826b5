"""The `supply_chain` recipe: its flags, rankings, and what the officer's page reads."""

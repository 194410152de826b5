"""What several kinds of model use. Nothing here is a kind."""

"""Five kinds of model, combined and fitted again on their own outputs."""

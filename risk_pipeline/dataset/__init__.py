"""One edition of a workflow's inputs, and the monthly rows and features that are made from it."""

"""One file a kind of model, named as in workflow files.

`shared` has what several kinds use. `members`, `stages` and `vote` have the parts of the three larger kinds.
"""

"""Each month's rows and scores, set against what the model was tested on."""

"""The parts of staged logistic regression: its terms, its solvers and the trials that measure a stage."""

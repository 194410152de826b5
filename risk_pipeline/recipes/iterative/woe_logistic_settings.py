from risk_pipeline.scorecard.regression_settings import RegressionOptions
from risk_pipeline.workflow.step import ModelSettings


class WoeLogistic(RegressionOptions, ModelSettings):
    """Logistic regression on WOE, with the columns of the best of five selections."""

    kind = "woe_logistic"

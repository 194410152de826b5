"""Boosted trees."""

from risk_pipeline.workflow.step import ModelSettings


class XGBoost(ModelSettings):
    """Boosted trees, stopped early and calibrated inside the training period."""

    kind = "xgboost"

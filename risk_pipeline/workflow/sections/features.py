"""History features and fitted encodings."""

from risk_pipeline.workflow.values import Section


class History(Section):
    """What is computed from each entity's earlier rows."""


class Encode(Section):
    """Frequency and combined encodings, fitted on training rows."""

"""Columns with too little information value."""

from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.sample import Sample
from risk_pipeline.scorecard.binning import fit_bins
from risk_pipeline.scorecard.information_value_settings import InformationValue


def select(sample: Sample, settings: InformationValue) -> Selection:
    iv = fit_bins(sample, settings.bins).iv
    return Selection.dropping(sample.columns, weak(iv, settings.above), {"iv": list(iv.values())})


def weak(iv: dict[str, float], above: float) -> dict[str, str]:
    return {name: f"IV of {value:.4f}, not above {above:g}" for name, value in iv.items() if value <= above}

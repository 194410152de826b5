"""Columns kept or dropped by name."""

from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.sample import Sample
from risk_pipeline.selection.columns_settings import Columns
from risk_pipeline.selection.shared.groups import matching, unmatched


def select(sample: Sample, settings: Columns) -> Selection:
    columns = sample.columns
    kept = columns if settings.keep is None else matching(settings.keep, columns)
    reasons = {name: "not listed in `keep`" for name in matching(settings.among, columns) if name not in kept}
    reasons |= dict.fromkeys(matching(settings.drop, columns), "listed in `drop`")
    warnings = unmatched([*(settings.keep or []), *settings.among, *settings.drop], columns)
    return Selection.dropping(columns, reasons, blocks=warnings)

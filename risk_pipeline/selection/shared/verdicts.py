"""Verdicts that several steps give alike."""

from typing import Any

from risk_pipeline.core.outcomes import Selection
from risk_pipeline.core.report_blocks import Note, ReportBlock
from risk_pipeline.core.sample import Sample

SAW_SCORING_ROWS = Note("This step looked at the values of the scoring rows, though not at their labels.")


def untested(sample: Sample, why: str) -> Selection:
    return Selection.dropping(sample.columns, {}, blocks=[Note(f"Every column passes untested: {why}.")])


def by_group(
    sample: Sample, groups: list[list[str]], reasons: dict[int, str], figures: dict[str, Any], blocks: list[ReportBlock]
) -> Selection:
    """Give each column its group's reason and figures, which are listed by the groups' positions."""
    group_of = {name: position for position, group in enumerate(groups) for name in group}
    return Selection.dropping(
        sample.columns,
        {name: reasons[position] for name, position in group_of.items() if position in reasons},
        {figure: [values[group_of[name]] for name in sample.columns] for figure, values in figures.items()},
        blocks=blocks,
    )

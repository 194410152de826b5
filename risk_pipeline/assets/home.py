"""Where a project's Dagster instance lives."""

import os
from pathlib import Path

NO_TELEMETRY = "telemetry:\n  enabled: false\nnux:\n  enabled: false\n"


def home_of(project: Path) -> Path:
    """The team's own; else the project, if it has Dagster settings; else a folder in it with telemetry off."""
    if own := os.environ.get("DAGSTER_HOME"):
        return Path(own).expanduser()
    if (project / "dagster.yaml").exists():
        return project
    settings = project / ".dagster" / "dagster.yaml"
    if not settings.exists() or not settings.stat().st_size:
        settings.parent.mkdir(exist_ok=True)
        settings.write_text(NO_TELEMETRY)
    return settings.parent

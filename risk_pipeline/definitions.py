"""The Dagster code location: every workflow of the working folder."""

import dagster as dg

from risk_pipeline.assets.project import project_definitions

defs = dg.Definitions.merge(project_definitions(), dg.Definitions(executor=dg.in_process_executor))

"""The component by which a `dg` project adds workflows."""

import dagster as dg
from pydantic import Field

from risk_pipeline.assets.project import project_definitions


class RiskWorkflow(dg.Component, dg.Model, dg.Resolvable):
    """A risk-pipeline workflow: its assets, jobs, schedules and sensors."""

    workflow: str = Field(description="Its name: that of workflows/NAME.yaml in the project.")
    project: str = Field(".", description="The folder that holds workflows/ and data/, from the dg project's root.")
    upstream: list[str] = Field([], description="The keys of your assets that write its inputs, such as raw/payments.")

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        keys = [dg.AssetKey.from_user_string(key) for key in self.upstream]
        return project_definitions(context.project_root / self.project, {self.workflow: keys}, [self.workflow])

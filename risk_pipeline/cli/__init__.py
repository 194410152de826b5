"""The `risk-pipeline` command. Each command imports what it needs itself, so help and mistakes are instant."""

from risk_pipeline.cli import alarms, records, running, scoring, serving, setting_up, versioning
from risk_pipeline.cli.common import Commands

main = Commands(
    "risk-pipeline",
    commands=[
        setting_up.init,
        running.run,
        running.rescore,
        running.plan,
        scoring.score,
        setting_up.ui,
        serving.serve,
        running.retrain,
        running.refit,
        versioning.models,
        versioning.accept,
        versioning.note,
        scoring.explain,
        alarms.acknowledge,
        records.erase,
        records.keys,
        setting_up.schema,
    ],
    help="Fraud and credit models that score in production as they did in the test.\n\n"
    "Run it in a project: a folder with workflows/NAME.yaml. `init` makes one.",
    context_settings={"help_option_names": ["-h", "--help"]},
)

"""The command that acknowledges monitoring's alarms."""

import click

from risk_pipeline.cli.common import dagster_home, open_workspace, shown_run
from risk_pipeline.errors import UserError


@click.command()
@click.argument("name")
@click.argument("numbers", nargs=-1, type=int)
@click.option("--all", "every", is_flag=True, help="Acknowledge every alarm that stands.")
@click.option("--note", default="", help="Why the change is expected. The monitoring page shows it.")
def acknowledge(name: str, numbers: tuple[int, ...], every: bool, note: str) -> None:
    """List the alarms that stand, or acknowledge those with these NUMBERS.

    An acknowledged alarm no longer fails the check `no_drift`. It is raised again if the change doubles, or if it ends
    and comes back.
    """
    workspace = open_workspace(name)
    from risk_pipeline.cli.display import console
    from risk_pipeline.monitoring import standing
    from risk_pipeline.monitoring.monitored_months import alarms_of
    from risk_pipeline.scoring import versions

    if not workspace.workflow.is_monitored:
        raise UserError(f"{workspace.name} is not monitored, as it does not score rows by month. It has no alarms.")
    alarms = dict(enumerate((each for each in alarms_of(workspace) if each.is_open), 1))
    if unknown := sorted(set(numbers) - alarms.keys()):
        raise UserError(f"There is no alarm {unknown[0]}. `risk-pipeline acknowledge {workspace.name}` lists them.")
    if not alarms:
        console.print("No alarm stands.")
    elif not (numbers or every):
        for number, episode in alarms.items():
            console.print(f"{number:>3}  {episode}")
        console.print(f'\nTo acknowledge the first: risk-pipeline acknowledge {workspace.name} 1 --note "why"')
    else:
        from risk_pipeline.assets.launch import materialize

        chosen = [episode for number, episode in alarms.items() if every or number in numbers]
        with shown_run(workspace) as run:
            standing.acknowledge(run.workspace, versions.chosen(workspace).number, chosen, note)
            for episode in chosen:
                console.print(f"  Acknowledged {episode}")
            materialize(run, dagster_home(), "acknowledge", workspace.months[-1:], ["monitoring", "monitoring_page"])

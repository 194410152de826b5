"""The command that serves the officer's page."""

import click

from risk_pipeline.cli.common import open_workspace, workflows
from risk_pipeline.errors import UserError


@click.command()
@click.argument("name", required=False)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=8000, type=click.IntRange(1, 65535), show_default=True, help="The port.")
@click.option("--allow-host", "hosts", multiple=True, metavar="NAME", help="A name under which it is reached.")
def serve(name: str | None, host: str, port: int, hosts: tuple[str, ...]) -> None:
    """Serve a workflow's pages and JSON API.

    Beyond this machine it needs RISK_PIPELINE_PASSWORD or RISK_PIPELINE_TOKEN in the environment.
    """
    from risk_pipeline.server.access import MOST_BYTES, Access
    from risk_pipeline.workflow.registry import RECIPES

    access = Access.for_listening(host, hosts)
    found = workflows((name,) if name else ())
    names = [each for each, workflow in found.items() if name or (RECIPES / workflow.recipe / "serving.py").exists()]
    if len(names) != 1:
        choice = f"Name one of {', '.join(names)}." if names else "There is none here."
        raise UserError(f"The page is for one workflow whose recipe has one. {choice}")
    import uvicorn

    from risk_pipeline.server.app import create_app

    app = create_app(open_workspace(names[0]), access)
    click.echo(f"Serving {names[0]} at http://{f'[{host}]' if ':' in host else host}:{port}/ (Ctrl+C stops it)")
    # Addresses name the firms that officers look into, so they are not logged.
    uvicorn.run(
        app,
        host=host,
        port=port,
        log_level="warning",
        http="h11",
        ws="none",
        h11_max_incomplete_event_size=MOST_BYTES,
    )

"""The command that serves a workflow: live scores, and a recipe's pages."""

import gc

import click

from risk_pipeline.cli.common import open_workspace, workflows
from risk_pipeline.errors import UserError


@click.command()
@click.argument("name", required=False)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=8000, type=click.IntRange(1, 65535), show_default=True, help="The port.")
@click.option("--allow-host", "hosts", multiple=True, metavar="NAME", help="A name under which it is reached.")
def serve(name: str | None, host: str, port: int, hosts: tuple[str, ...]) -> None:
    """Score rows as they happen, at POST /api/score, and serve the recipe's pages if it has any.

    Beyond this machine it needs RISK_PIPELINE_PASSWORD or RISK_PIPELINE_TOKEN in the environment.
    """
    from risk_pipeline.server.access import MOST_BYTES, Access
    from risk_pipeline.workflow.registry import RECIPES

    access, found = Access.for_listening(host, hosts), workflows((name,) if name else ())
    with_pages = [each for each, workflow in found.items() if (RECIPES / workflow.recipe / "serving.py").exists()]
    if len(names := with_pages or list(found)) != 1:
        raise UserError(f"A server is for one workflow. Name one of {', '.join(found)}.")
    import uvicorn

    from risk_pipeline.models.shared.trees import load_walk
    from risk_pipeline.server.app import create_app

    load_walk()
    gc.freeze()  # or a collection would stop a request to look through all the libraries
    app = create_app(open_workspace(names[0]), access)
    try:
        app.state.service.start()
    except UserError as error:
        if not with_pages:
            raise
        click.echo(f"The pages are served, but no row can be scored live. {error}", err=True)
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
        timeout_keep_alive=75,  # longer than a proxy's, which would otherwise send on a connection as it closes
    )

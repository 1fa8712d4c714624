import click


@click.command("bench")
def command() -> None:
    """Measure images a second on every back end, beside the peers."""
    raise click.ClickException("bench is not available yet.")

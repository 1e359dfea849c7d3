"""`gradsmith schema`."""

import click


@click.command()
def schema() -> None:
    """Print the JSON Schema of registry files, for an editor."""
    from gradsmith.codegen.parse.schema import schema_text

    click.echo(schema_text(), nl=False)

"""`selfwright init` and `selfwright doctor`."""

import click

COMMANDS: list[click.Command] = []

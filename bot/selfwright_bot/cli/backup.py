"""`selfwright backup` and `selfwright restore`."""

import click

COMMANDS: list[click.Command] = []

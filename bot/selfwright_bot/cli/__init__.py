"""The `selfwright` command. Imports wait until a command needs them, so that help is instant."""

import logging

import click

from selfwright_bot.base.faults import explain
from selfwright_bot.cli import (
    activity,
    audit,
    backup,
    forget,
    reports,
    run,
    secret,
    setup,
    sharing,
    worker,
)


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # As after `| head`. Click ends quietly.
        except Exception as error:
            if explanation := explain(error):
                raise click.ClickException(explanation) from None
            raise


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="selfwright", message="%(package)s %(version)s")
def main() -> None:
    """An assistant that extends itself. Settings come from the environment, or from .env."""
    logging.basicConfig(format="%(levelname)s: %(message)s")


@main.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that completes commands in a shell.

    \b
    bash: eval "$(selfwright completion bash)"    in ~/.bashrc
    zsh:  eval "$(selfwright completion zsh)"     in ~/.zshrc
    fish: selfwright completion fish | source     in ~/.config/fish/config.fish
    """
    from click.shell_completion import shell_complete

    shell_complete(main, {}, "selfwright", "_SELFWRIGHT_COMPLETE", f"{shell}_source")


for module in (setup, run, worker, reports, activity, audit, secret, backup, sharing, forget):
    for command in module.COMMANDS:
        main.add_command(command)

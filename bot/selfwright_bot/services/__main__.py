"""`python -m selfwright_bot.services`: installs the programs that the tests run, if missing."""

import sys

from selfwright_bot.base.errors import CannotStart
from selfwright_bot.services.programs import install_missing

if __name__ == "__main__":
    try:
        install_missing(["Redis", "bubblewrap"], ask=sys.stdin.isatty() and sys.stdout.isatty())
    except CannotStart as error:
        sys.exit(str(error))

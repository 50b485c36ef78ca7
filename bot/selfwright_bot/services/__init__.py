"""What runs beside the bot: a private Redis, and the workers."""

from selfwright_bot.services.programs import ensure_programs
from selfwright_bot.services.running import running_services

__all__ = ["ensure_programs", "running_services"]

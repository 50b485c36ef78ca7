"""Puts the bot together, routes what arrives, and reports how it is doing."""

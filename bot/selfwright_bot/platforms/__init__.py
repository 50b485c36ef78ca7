"""Slack, Telegram and the terminal, each behind one `Adapter`."""

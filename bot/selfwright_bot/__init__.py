"""The bot: chat, model calls, the store, and every decision."""

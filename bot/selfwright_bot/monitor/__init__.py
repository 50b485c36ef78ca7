"""How the bot is doing, for whoever runs it: `selfwright status`, /healthz and /metrics."""

"""Searches the web for the agent, on the service that the operator has chosen."""

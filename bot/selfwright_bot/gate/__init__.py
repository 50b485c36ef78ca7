"""Holds an MCP tool's call until someone has approved it, where its rule says so."""

"""Agents' containers, the link to them, and their workspaces and notes."""

"""Agents in pods, with their files on volume claims."""

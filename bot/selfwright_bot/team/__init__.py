"""Agents that other agents create, and the messages between them."""

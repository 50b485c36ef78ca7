"""Builders: their tasks, their drafts, and the rules that the host holds them to."""

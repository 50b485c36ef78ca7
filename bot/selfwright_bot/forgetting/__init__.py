"""Forgetting a person, a private channel or one message, when someone asks for it."""

"""Logins as people and the model meet them: links, pasted addresses, and /login."""

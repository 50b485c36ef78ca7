"""Turns a voice note into text, on another server or in another process."""

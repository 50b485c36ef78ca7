"""Copies the data folder into one file, and back."""

"""Sends jobs to the workers, over Redis."""

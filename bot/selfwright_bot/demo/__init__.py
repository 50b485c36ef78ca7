"""`selfwright demo`."""

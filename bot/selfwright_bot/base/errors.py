"""Errors that are meant to be read. Each message says what to do next."""


class CannotStart(Exception):
    """For whoever runs Selfwright."""


class Refused(Exception):
    """For the person or the agent who asked."""


class DiskFull(CannotStart):
    """Nothing could be stored. All that was stored before is whole."""


class StoreDamaged(CannotStart):
    """A part of the store can't be read. The rest may still work."""

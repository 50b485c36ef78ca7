"""Tries a revision in throwaway containers: it must start, and pass its tests and checks."""

"""The one road that every change to an environment takes."""

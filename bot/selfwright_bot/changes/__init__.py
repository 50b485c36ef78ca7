"""How a change to an environment is tried, approved, applied and taken back."""

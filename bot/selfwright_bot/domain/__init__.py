"""Plain data and pure functions: messages, agents, changes and their transitions."""

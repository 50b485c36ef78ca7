"""Where skills come from: a git repository, or a folder in a workspace."""

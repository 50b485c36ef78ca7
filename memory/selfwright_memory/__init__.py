"""An agent's workspace, as the host sees it."""

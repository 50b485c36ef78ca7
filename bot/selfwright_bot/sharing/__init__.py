"""An agent as a folder in the Agent Plugins layout: exporting one, and importing one."""

"""The tokens of logins to remote MCP servers: getting, refreshing and revoking them."""

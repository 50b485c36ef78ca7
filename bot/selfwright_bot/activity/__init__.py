"""Shows what was done: the record of tool calls, and of the hosts that were contacted."""

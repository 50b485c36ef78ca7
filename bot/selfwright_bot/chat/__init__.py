"""What the bot says, who may talk to it, and its commands and cards."""

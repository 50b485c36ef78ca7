"""What the bot needs when its containers are pods: their way in, and its way to their files."""

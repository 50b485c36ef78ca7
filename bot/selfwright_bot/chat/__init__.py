"""Messages and taps in, posts out, on any platform."""

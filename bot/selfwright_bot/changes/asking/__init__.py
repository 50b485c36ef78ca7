"""From a model's arguments to the parts of a request."""

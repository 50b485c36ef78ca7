"""An agent's only way out to the network, and where that may lead."""

"""What the configured registries know of packages: vulnerabilities, dates, newer versions."""

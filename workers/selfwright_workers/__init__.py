"""RQ workers that build, start and stop containers."""

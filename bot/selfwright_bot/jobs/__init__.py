"""Has workers run jobs, over Redis."""

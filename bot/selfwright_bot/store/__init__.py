"""The only truth: one SQLite file, with a module for each subject in it."""

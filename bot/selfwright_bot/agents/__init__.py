"""Agents at run time: their containers, their link, and their turns."""

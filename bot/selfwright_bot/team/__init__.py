"""Agents that other agents create: specialists, and builders with their tasks and drafts."""

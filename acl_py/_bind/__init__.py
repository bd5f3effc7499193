"""Checks Python objects, and describes them to the engine."""

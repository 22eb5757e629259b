"""Searching a method's settings on validation data."""

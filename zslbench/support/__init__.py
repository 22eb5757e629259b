"""Plumbing that knows nothing of zero-shot learning."""

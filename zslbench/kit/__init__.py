"""The kit for plugin authors: a package to start from, and the trial that the checks put a method through."""

"""The parts of a Model: its label space, the guard around its method, and its file."""

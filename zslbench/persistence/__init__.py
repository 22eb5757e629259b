"""A method's state in a file, without pickle."""

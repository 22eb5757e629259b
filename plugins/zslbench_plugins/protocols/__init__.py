"""The built-in protocols. The files in protocols/ name and configure them."""

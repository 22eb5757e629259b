"""Users' own tables and arrays, made into data sets."""

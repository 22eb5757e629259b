"""Taking a model through a protocol's episodes."""

"""Images and texts, made into features and class vectors."""

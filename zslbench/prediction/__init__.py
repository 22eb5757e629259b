"""Using a saved model on users' own inputs."""

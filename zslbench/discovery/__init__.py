"""Finding methods by name or in users' files, and knowing their code."""

"""From scores to figures. A tie gets its expected value under a random order."""

"""The classifier of one semantic space: clues about its classes, and a head that weighs them."""

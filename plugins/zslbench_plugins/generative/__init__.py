"""Methods that generate features of unseen classes, and then train a classifier on them."""

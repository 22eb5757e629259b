"""The commands that use a model file, and the scikit-learn estimator."""

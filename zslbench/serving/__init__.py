"""What `Model.predict` and `Model.learn` do with users' own inputs. No run's figures depend on it."""

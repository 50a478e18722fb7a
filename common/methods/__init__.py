"""Continual-learning methods, one to a file. They combine; see `base.Method`."""

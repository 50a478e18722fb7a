"""The code that the three continual-learning bundles share."""

__version__ = "0.1.0"

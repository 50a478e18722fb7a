"""Scores, the train-test matrix and statistics."""

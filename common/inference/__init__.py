"""From a network and one case to a prediction, and from predictions to files."""

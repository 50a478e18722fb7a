"""The networks, and the style modulation of a generator."""

"""The engines, their handlers, and the choice of device and precision."""

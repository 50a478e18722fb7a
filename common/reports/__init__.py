"""Self-contained HTML reports. They only read results."""

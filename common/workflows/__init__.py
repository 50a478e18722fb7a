"""What the bundles' configs run."""

"""The other side of each comparison. These run in the peers' environment, and import nothing from `common`."""

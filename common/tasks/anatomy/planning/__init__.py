"""From a site's data to a plan, a network and a schedule."""

"""Segmentation of any anatomy, by a plan that is made from the first site's data."""

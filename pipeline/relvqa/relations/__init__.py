"""Spatial and semantic labels for pairs of regions."""

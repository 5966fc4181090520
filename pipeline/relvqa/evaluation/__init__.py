"""Ensembling and scoring."""

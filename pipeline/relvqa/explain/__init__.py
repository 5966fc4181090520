"""Extracts and visualizes the models' attention."""

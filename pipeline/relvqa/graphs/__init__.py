"""Symbolic graphs of images and questions, and their hyperedges."""

"""Batch types and box geometry."""

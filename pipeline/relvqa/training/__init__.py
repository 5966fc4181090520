"""Batching, optimization and prediction."""

"""Model exports, and inference with them outside a project."""

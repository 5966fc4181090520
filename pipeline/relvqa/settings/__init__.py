"""The pydantic schema of params.yaml, with one module per pipeline phase."""

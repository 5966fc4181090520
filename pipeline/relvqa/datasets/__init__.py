"""Readers that convert each dataset's files to common table formats."""

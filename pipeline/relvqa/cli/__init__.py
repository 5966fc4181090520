"""The relvqa command."""

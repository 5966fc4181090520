"""The one-time conversion of a project that holds a copy of the rules (relvqa 0.1.0)."""

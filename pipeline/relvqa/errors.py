"""The exception type for errors that are reported to the user."""


class InputError(Exception):
    """Invalid input files or settings. Reported as one message, without a traceback."""

"""Devices, checkpoints, schedules, progress and error reporting."""

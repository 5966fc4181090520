"""Versioned files, archives, digests and the download catalog."""

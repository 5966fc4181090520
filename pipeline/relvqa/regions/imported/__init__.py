"""Readers for precomputed region features. Each layout's module yields `Record`s."""

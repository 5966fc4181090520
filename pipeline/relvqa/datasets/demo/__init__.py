"""Synthetic scenes, written in the official VQA v2, GQA and Visual Genome formats."""

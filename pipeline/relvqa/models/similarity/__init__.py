"""ReGAT and HAN on the similarities of regions and words in an image-text space."""

"""ReGAT (Li et al., 2019): its relation encoders and fusions."""

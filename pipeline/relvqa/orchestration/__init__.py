"""Job execution, the build cache, and the integration with Snakemake and DVC."""

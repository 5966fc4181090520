# snakemake --profile profiles/slurm; see docs/running.md.
executor: slurm
jobs: 64
latency-wait: 60
# A job that reaches its time limit resumes from its checkpoint.
retries: 2
default-resources:
  runtime: 12h
  # slurm_account: mine
  # slurm_partition: gpu

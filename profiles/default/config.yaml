cores: all
scheduler: greedy
show-failed-logs: true
# Recipes replace the other triggers and the check for incomplete files, for plain rules too, and
# survive `dvc pull`. The Snakefile takes its own lock.
rerun-triggers: [mtime]
ignore-incomplete: true
nolock: true

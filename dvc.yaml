# DVC versions each phase's directory, and Snakemake runs the jobs inside it. A phase's fingerprint
# covers the settings, code and raw data that its rules read, so none of them is listed twice.
# PYTHONPATH makes an experiment in a clone run its own copy of the code.
# .dvcignore selects the files in results/ that DVC versions.
stages:
  fingerprints:
    cmd: PYTHONPATH=pipeline:$PYTHONPATH snakemake fingerprints --forceall --quiet all
    always_changed: true
    outs: [artifacts/fingerprints: {persist: true}]
  data:
    cmd: PYTHONPATH=pipeline:$PYTHONPATH snakemake artifacts/data/.built
    deps: [artifacts/fingerprints/data]
    outs: [artifacts/data: {persist: true}]
  regions:
    cmd: PYTHONPATH=pipeline:$PYTHONPATH snakemake artifacts/regions/.built
    deps: [artifacts/fingerprints/regions, artifacts/data]
    outs: [artifacts/regions: {persist: true}]
  graphs:
    cmd: PYTHONPATH=pipeline:$PYTHONPATH snakemake artifacts/graphs/.built
    deps: [artifacts/fingerprints/graphs, artifacts/regions]
    outs: [artifacts/graphs: {persist: true}]
  models:
    cmd: PYTHONPATH=pipeline:$PYTHONPATH snakemake artifacts/models/.built
    deps: [artifacts/fingerprints/models, artifacts/graphs]
    outs: [artifacts/models: {persist: true}]
  answers:
    cmd: PYTHONPATH=pipeline:$PYTHONPATH snakemake artifacts/answers/.built
    deps: [artifacts/fingerprints/answers, artifacts/models]
    outs: [artifacts/answers: {persist: true}]
  results:
    cmd: PYTHONPATH=pipeline:$PYTHONPATH snakemake results
    deps: [artifacts/fingerprints/results, artifacts/answers]
    outs: [results: {persist: true}]
metrics:
  - results/metrics.json
plots:
  - results/curves: {x: epoch, y: holdout_accuracy}
  - Accuracy by image hyperedges:
      {template: workflow/report/sweep.json, x: num_hyperedges, y: {results/hyperedges.json: accuracy}}
  - Accuracy by image steps:
      {template: workflow/report/sweep.json, x: steps, y: {results/hyperedges.json: accuracy}}
  - Accuracy by question steps:
      {template: workflow/report/sweep.json, x: question_steps, y: {results/hyperedges.json: accuracy}}

# results/{dataset}_{split}_{model}.json   the scores of a variant or an ensemble
# results/{dataset}_{split}_gains.json     each model's gain over the question-only baseline
# results/submissions/{dataset}_{split}_{model}.json   its answers, for a test server
# results/table.txt                        those scores and gains side by side
# results/report.html                      the same with curves and explained answers, in one page
# results/metrics.json, curves/, ...       the same for `dvc metrics` and `dvc plots`
# results/tables/                          both papers' tables: `snakemake tables`
# results/graphs_{images}.png              regions and both graphs, drawn on a few images
# artifacts/{phase}/                       the intermediate files; see docs/formats.md
import importlib.resources

WORKFLOW = importlib.resources.files("relvqa") / "workflow"


report: "workflow/report/workflow.rst"


include: WORKFLOW / "pipeline.smk"
# Include your own rule files here.
include: WORKFLOW / "rules/freshness.smk"


rule results:
    default_target: True
    input:
        SUMMARY,

ENVIRONMENT := $(CURDIR)/.conda
INSTALLED := .conda/.installed
CONDA := $(shell command -v micromamba || command -v mamba || command -v conda)
export PATH := $(ENVIRONMENT)/bin:$(PATH)
# Idle OpenMP threads would otherwise spin on the core that the other worker needs.
PYTEST := OMP_WAIT_POLICY=passive pytest --numprocesses 2 --dist loadgroup

.PHONY: demo test test-all lint bench bench-gpu environment

demo: $(INSTALLED)
	snakemake --cores all
	@cat results/table.txt
	@echo
	@echo "Open results/report.html to see the training curves and the explained answers."

test: lint
	$(PYTEST) -m "not slow"

test-all: lint
	$(PYTEST)

lint: $(INSTALLED)
	ruff check .
	ruff format --check .
	mypy
	lint-imports
	snakefmt --check Snakefile workflow
	snakemake --lint

bench: $(INSTALLED)
	python benchmarks/suite.py $(BENCH)

bench-gpu: $(INSTALLED)
	pytest tests/gpu
	python benchmarks/suite.py gpu-speeds gpu-han gpu-job --size large $(BENCH)

environment: $(INSTALLED)

$(INSTALLED): environment.yml pyproject.toml scripts/install_conda_packages.py
	$(if $(CONDA),,$(error Install micromamba, mamba or conda first))
	rm -rf "$(ENVIRONMENT)"
	"$(CONDA)" env create --yes --quiet --prefix "$(ENVIRONMENT)" --file environment.yml
	"$(ENVIRONMENT)/bin/python" -m pip install --quiet --editable ".[detectron2,spacy,dev]"
	"$(ENVIRONMENT)/bin/python" scripts/install_conda_packages.py "$(CONDA)"
	touch $@

"""A project with the real freshness.smk, profile and dvc.yaml, whose stages are trivial."""

import re
import shutil
from pathlib import Path

from ruamel.yaml import YAML
from tests.workflow.conftest import Project

from relvqa.orchestration.dvc_config import configure_dvc

REPOSITORY = Path(__file__).parents[2]
SNAKEFILE = f"""
import shlex
import sys
from pathlib import Path

import yaml

from relvqa.orchestration.call import call
from relvqa.orchestration.raw_files import RAW_RECORD_PATH, RawFiles
from relvqa.orchestration.supervisor import Supervisor
from relvqa.settings.params import Params

TOY = yaml.safe_load(Path("params.yaml").read_text())
P = Params()
RAW = RawFiles({{}}, P.download)
GPU, ENVIRONMENT, SUMMARY = 0, None, ["results/metrics.json"]
RUN = "exec >{{log:q}} 2>&1 " + shlex.quote(sys.executable)
RUN += " -m relvqa.orchestration {{params.job:q}}"

def files_to_come():
    return []

rule train:
    input: data="data.txt"
    output: curve="artifacts/models/curve.csv"
    log: "logs/train.log"
    params: job=call("stages:train", rate=TOY["rate"], code=lambda w: [TOY["fusion"]])
    shell: RUN

rule summarize:
    input: curve="artifacts/models/curve.csv"
    output: result="results/metrics.json"
    log: "logs/summarize.log"
    params: job=call("stages:score")
    shell: RUN

rule score:
    input: curve="artifacts/models/curve.csv"
    output: result="results/toy_val_{{model}}.json"
    log: "logs/score/{{model}}.log"
    wildcard_constraints: model=TOY["models"]
    params: job=call("stages:score", depends_on=lambda w: TOY.get(w.model))
    shell: RUN

include: {str(REPOSITORY / "workflow/rules/freshness.smk")!r}

rule results:
    default_target: True
    input: SUMMARY
"""
STAGES = """
import time
from pathlib import Path

from helpers import FACTOR

def train(data: Path, curve: Path, rate: int):
    if (block := Path(f"block_{rate}")).exists():
        Path("started").touch()
        while block.exists():
            time.sleep(0.01)
    curve.write_text(str(int(data.read_text()) * rate * FACTOR))

def score(curve: Path, result: Path):
    result.write_text(f'{{"accuracy": {curve.read_text()}}}')
"""
FILES = {
    "Snakefile": SNAKEFILE,
    "params.yaml": "rate: 1\nfusion: butd\nmodels: a|b\nsuffix: x\nb: 0\n",
    "data.txt": "1",
    "stages.py": STAGES,
    "helpers.py": "FACTOR = 1\n",
    "butd.py": "",
    "ban.py": "",
    ".gitignore": "/artifacts/\n/results/\n/work/\n/logs/\n.snakemake/\n__pycache__/\n",
}
DVC_STAGES = "fingerprints", "models", "results"


class ToyProject(Project):
    def __init__(self, directory):
        super().__init__(directory)
        for name, text in FILES.items():
            self.write(name, text)
        shutil.copytree(REPOSITORY / "profiles", directory / "profiles")

    def write(self, name, text):
        (self.directory / name).write_text(text)

    def read_text(self, name):
        return (self.directory / name).read_text()

    def add_rules(self, text):
        self.write("Snakefile", self.read_text("Snakefile") + text)

    def list_scheduled(self, *targets):
        output = self.run("snakemake", *targets, "--dry-run")
        return set(re.findall(r"^(?:local)?rule (\w+):", output, re.MULTILINE)) - {"results"}

    def initialize_dvc(self):
        """With the repository's DVC settings, and three of its stages."""
        stages = YAML().load(REPOSITORY / "dvc.yaml")["stages"]
        stages = {name: stages[name] for name in DVC_STAGES}
        stages["models"]["deps"] = ["artifacts/fingerprints/models"]
        stages["results"]["deps"] = ["artifacts/fingerprints/results", "artifacts/models"]
        YAML().dump(
            {"stages": stages, "metrics": ["results/metrics.json"]}, self.directory / "dvc.yaml"
        )
        self.git("init")
        (self.directory / ".dvc").mkdir()
        for name in "config", ".gitignore":
            shutil.copyfile(REPOSITORY / ".dvc" / name, self.directory / ".dvc" / name)
        configure_dvc(self.directory)

"""The settings that keep DVC from deleting a user's files and from serving damaged ones."""

from pathlib import Path

from relvqa.orchestration.recipes import DIRECTORY_NAME, SUFFIX

IGNORE_ALL_RESULTS = "/results/*"
DVCIGNORE_COMMENT = """\
# `dvc exp run` deletes each file in results/ that DVC sees and has not versioned, so DVC sees only
# the pipeline's own. To version a result of your own rule, add lines for it and for its recipe.
"""
RESULT_PATTERNS = {  # by directory
    "/results": [
        *("table.txt", "report.html", "metrics.json", "hyperedges.json", "graphs_*.png"),
        *(f"*_{split}_*.json" for split in ("val", "test", "testdev")),
    ],
    "/results/curves": ["*.csv"],
    "/results/submissions": ["*_*_*.json"],
    "/results/tables": [
        f"{name}.{suffix}"
        for name in ("regat_?", "han_?", "han_figure_?")
        for suffix in ("md", "csv", "tex")
    ],
}
# A user's copies of results, such as "vqa2_val_all_old.json" or "vqa2_val_han (1).json".
COPY_PATTERNS = [
    "*[ (A-Z]*",
    *(f"*_{name}[._-]*.json" for name in ("all", "regat", "gains")),
    *(f"*[._-]{suffix}.*" for suffix in ("backup", "bak", "copy", "old", "orig")),
]


def configure_dvc(project_directory: Path) -> None:
    """Update the DVC files of a new or upgraded project, keeping the user's own lines."""
    ignore_path, config_path = project_directory / ".dvcignore", project_directory / ".dvc/config"
    ignored = ignore_path.read_bytes() if ignore_path.exists() else b""
    if IGNORE_ALL_RESULTS.encode() not in ignored.splitlines():
        separator = b"\n" if ignored else b""
        ignore_path.write_bytes(ignored + separator + format_dvcignore().encode())
    # With relvqa 0.1.0's hard links, overwriting an output also overwrites its cached version.
    if config_path.exists() and b'"hardlink,copy"' in (config := config_path.read_bytes()):
        config_path.write_bytes(config.replace(b'"hardlink,copy"', b'"reflink,copy"'))


def format_dvcignore() -> str:
    lines = []
    for directory, patterns in RESULT_PATTERNS.items():
        for parent, suffix in (directory, ""), (f"{directory}/{DIRECTORY_NAME}", SUFFIX):
            lines += [f"!{parent}", f"{parent}/*", *(f"!{parent}/{p}{suffix}" for p in patterns)]
    lines += (f"/results/**/{pattern}" for pattern in COPY_PATTERNS)
    return DVCIGNORE_COMMENT + "".join(f"{line}\n" for line in lines)

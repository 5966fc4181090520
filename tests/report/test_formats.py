import csv
import shutil
import subprocess
from pathlib import Path

import pytest

from relvqa.io.files import write_document
from relvqa.report.formats import write_csv, write_latex
from relvqa.report.table import tabulate_results

FORMULAS = ["=1+1", "+1", "-1", "@a", " =1", "\t=1", "\r\n=1", "\x00=1", "\ufeff=1", "\uff1d1"]
MARKED = ["[1cm] *", "*[x]", r"\input{x} \\ 50% $&#_^~", "<a|b> \"c\" !` -- ''", "é ±\x00\x1b\n\nz"]


def test_csv_escapes_formulas_and_keeps_numbers():
    write_csv(Path("csv"), [{"@a": 'x;=1,"2"', "b": -1.5, "c": None}])
    assert Path("csv").read_text().splitlines() == ['"\'@a","b","c"', '"x;=1,""2""",-1.5,']
    write_csv(Path("csv"), [{"a": text} for text in FORMULAS])
    with Path("csv").open(newline="", encoding="utf-8") as file:
        assert [row["a"] for row in csv.DictReader(file)] == [f"'{text}" for text in FORMULAS]


def test_latex_escapes_commands_options_and_ligatures():
    write_latex(Path("tex"), "50%", [[{"a&b": text} for text in MARKED]], ["{"])
    assert Path("tex").read_text().splitlines()[4:-1] == [
        r"a\&b \\",
        r"\midrule",
        r"{[}1cm] {*} \\",
        r"{*}{[}x] \\",
        r"\textbackslash{}input\{x\} \textbackslash{}\textbackslash{} 50\% "
        r"\$\&\#\_\textasciicircum{}\textasciitilde{} \\",
        r"\textless{}a\textbar{}b\textgreater{} \texttt{\char34}c\texttt{\char34} "
        r"!\textasciigrave{} -{}- '{}' \\",
        r"é ±?? z \\",
        r"\bottomrule",
        r"\end{tabular}",
        r"\caption{50\%. \{}",
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_output_compiles():
    write_latex(Path("table.tex"), MARKED[2], [[{MARKED[0]: text} for text in MARKED]], MARKED)
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    Path("main.tex").write_text(start + r"\input{table}\end{document}")
    subprocess.run(["pdflatex", "-halt-on-error", "main"], stdin=subprocess.DEVNULL, check=True)
    assert Path("main.pdf").exists()


def test_the_text_table_escapes_control_characters():
    result = {"model": "all", "data": "mine", "accuracy": 1, "by_question_type": {"\x1b[2Ja\nb": 1}}
    write_document(Path("result"), "result", **result, gains={})
    tabulate_results([Path("result")], Path("result"), Path("table"))
    heading, _ = Path("table").read_text().splitlines()
    assert heading.endswith("\ufffd[2Ja b")

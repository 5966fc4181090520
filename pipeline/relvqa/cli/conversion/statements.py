"""Splits Snakemake source into top-level statements, so that two versions can be compared."""

import io
import re
import tokenize
from dataclasses import dataclass

IGNORED_TOKEN_TYPES = {tokenize.COMMENT, tokenize.NL, tokenize.ENDMARKER}


@dataclass(frozen=True)
class Statement:
    comments: str  # the comments and blank lines before it
    code: str
    tokens: tuple[str, ...]  # independent of comments and layout

    @property
    def label(self) -> str:
        """Identifies it across edits, as in `rule predict`, `def raw`, `GPU` or `onstart`."""
        if self.tokens[0] in ("rule", "checkpoint", "def", "class") and self.tokens[1] != ":":
            return " ".join(self.tokens[:2])
        if self.tokens[1:2] in [("=",), (":",)] and self.tokens[0] != "include":
            return self.tokens[0]
        return self.code.partition("\n")[0]

    @property
    def included_path(self) -> str | None:
        if self.tokens[:2] == ("include", ":") and len(self.tokens) == 3:
            return self.tokens[2].strip("'\"").removeprefix("./")
        return None

    def list_defined_names(self) -> set[str]:
        if self.tokens[0] in ("from", "import"):
            return set(filter(str.isidentifier, self.tokens[self.tokens.index("import") + 1 :]))
        if self.tokens[0] in ("def", "class"):
            return {self.tokens[1]}
        return {self.tokens[0]} if self.tokens[1:2] == ("=",) else set()

    def list_referenced_names(self) -> set[str]:
        """Excludes attributes, keyword arguments, assignment targets and directives."""
        return {
            token
            for previous, token, following in zip(
                ("", *self.tokens), self.tokens, (*self.tokens[1:], ""), strict=False
            )
            if re.fullmatch(r"\w+", token) and previous != "." and following not in ("=", ":")
        }


def split_statements(source: str) -> tuple[list[Statement], str]:
    """Return the statements and the comments after the last. Raises SyntaxError or TokenError."""
    groups: list[list[tokenize.TokenInfo]] = []
    depth, is_line_start = 0, True
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type in (tokenize.INDENT, tokenize.DEDENT):
            depth += 1 if token.type == tokenize.INDENT else -1
        elif token.type == tokenize.NEWLINE:
            is_line_start = True
        elif token.type not in IGNORED_TOKEN_TYPES:
            is_continuation = token.string in ("else", "elif", "except", "finally")
            if not groups or (is_line_start and not depth and not is_continuation):
                groups.append([])
            groups[-1].append(token)
            is_line_start = False
    lines, statements, previous_end = io.StringIO(source).readlines(), [], 0
    for tokens in groups:
        start, end = tokens[0].start[0] - 1, tokens[-1].end[0]
        comments, code = "".join(lines[previous_end:start]), "".join(lines[start:end])
        strings = tuple(token.string for token in tokens)
        statements.append(Statement(comments, code.removesuffix("\n") + "\n", strings))
        previous_end = end
    return statements, "".join(lines[previous_end:])

"""Tables as Markdown and LaTeX, and the escapes that keep a user's text plain in each."""

import re
from collections.abc import Iterable, Sequence

# A bracket makes no link by itself, and an underscore within a word no emphasis.
MARKDOWN_MARKS = re.compile(r"[\\`*<&~$]|\](?=[(\[])|(?<![^\W_])_|_(?![^\W_])")
LATEX_MARKS = str.maketrans(
    {mark: f"\\{mark}" for mark in "#$%&_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r"\texttt{\char34}",
        "[": "{[}",  # After a line break, these two would be read as its options.
        "*": "{*}",
        "±": r"$\pm$",
        "β": r"$\beta$",
        "…": r"\ldots{}",
    }
)


def markdown_text(text: object) -> str:
    return MARKDOWN_MARKS.sub(r"\\\g<0>", str(text))


def markdown_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """Return a table whose entries are Markdown. A user's text needs `markdown_text` first."""

    def line(entries: Sequence[object]) -> str:
        texts = (" ".join(str(entry).replace("|", "\\|").split()) for entry in entries)
        return f"| {' | '.join(texts)} |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])


def latex_text(text: str) -> str:
    escaped = " ".join(text.split()).translate(LATEX_MARKS)
    return re.sub("-(?=-)", "-{}", escaped)  # Two hyphens would be set as one dash.


def latex_table(
    header: Sequence[str], groups: Iterable[Iterable[Sequence[str]]], labels: int
) -> str:
    """Return a `tabular` for the package booktabs, with a rule between the groups of rows.

    The entries are plain text. The first `labels` columns are set left, and the others right.
    """

    def line(entries: Sequence[str]) -> str:
        numbers = (re.sub("^-", "$-$", latex_text(entry)) for entry in entries[labels:])
        return " & ".join([*map(latex_text, entries[:labels]), *numbers]) + r" \\"

    columns = "l" * labels + "r" * (len(header) - labels)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", line(header)]
    for rows in groups:
        lines += [r"\midrule", *map(line, rows)]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])

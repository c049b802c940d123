"""The table of parameters for a paper. It needs no LaTeX package."""

from __future__ import annotations

import re

SIGNS = {sign: "\\" + sign for sign in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row, these two would be options of the line break before it
    "*": "{*}",
}
# pdfLaTeX refuses these letters as they are.
_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
GREEK = {
    letter: rf"\ensuremath{{\{name}}}"
    for letter, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK_NAMES.split(), strict=True)
}


def as_text(words: str) -> str:
    r"""With nothing that LaTeX would take for a command.

    Examples
    --------
    >>> print(as_text("k_on (50%)"))
    k\_on (50\%)
    """
    spaced = "".join(letter if letter.isprintable() else " " for letter in words)
    return spaced.translate(str.maketrans(SIGNS | GREEK))


def as_formula(rounded: str) -> str:
    r"""A value and its error, as `with_error` gives them.

    Examples
    --------
    >>> print(as_formula("(6.6261 ± 0.0021)e-34"))
    $(6.6261 \pm 0.0021) \times 10^{-34}$
    """
    powers = re.sub(r"e([+-]\d+)", lambda found: rf" \times 10^{{{int(found[1])}}}", rounded)
    return "$" + powers.replace("±", r"\pm").replace("inf", r"\infty").replace("nan", r"\mathrm{NaN}") + "$"


def _remark(words: str) -> str:
    kind, _, value = words.partition(" ")
    return f"prior {as_formula(value)}" if kind == "prior" else words


def latex_table(parameters: list[tuple[str, str, str]], failure: str = "") -> str:
    """From the rows of a summary. There is a column of remarks if any row has one."""
    width = 2 + any(remark for _, _, remark in parameters)
    rows = [(as_text(name), as_formula(value), _remark(remark)) for name, value, remark in parameters]
    head, *body = (" & ".join(row[:width]).rstrip() + r" \\" for row in [("Parameter", "Value", "Remark"), *rows])
    body += [rf"\multicolumn{{{width}}}{{l}}{{{as_text(failure)}}} \\"] * bool(failure)
    lines = [rf"\begin{{tabular}}{{{'l' * width}}}", r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"]
    return "\n".join(lines) + "\n"

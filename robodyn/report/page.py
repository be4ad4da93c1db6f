"""One self-contained HTML page: a verdict, and sections below it."""

from collections.abc import Sequence
from importlib.resources import files
from typing import NamedTuple

import jinja2

from robodyn.checks.findings import Finding
from robodyn.storage.atomic import PathArg
from robodyn.storage.replacing import result_path


class Section(NamedTuple):
    title: str
    remark: str
    picture: str = ""  # from `picture_of`
    sentences: Sequence[str] = ()
    table: Sequence[Sequence[str]] = ()  # with its header first
    text: str = ""  # shown as it is laid out


def all_passed(findings: dict[str, Finding]) -> bool:
    """A finding that only informs does not count."""
    return all(finding.passed is not False for finding in findings.values())


def write_page(
    path: PathArg,
    verdict: str,
    subject: str,
    findings: dict[str, Finding],
    sections: Sequence[Section],
    overwrite: bool,
) -> None:
    source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True)
    page = template.render(
        verdict=verdict, subject=subject, findings=findings, good=all_passed(findings), sections=sections
    )
    with result_path(path, overwrite) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")

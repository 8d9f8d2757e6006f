"""A report as HTML: a part for the console's page, or one file that loads nothing."""

from collections.abc import Iterator, Mapping
from importlib.resources import files

from stayhand.evidence.report.charts import figure, text
from stayhand.evidence.report.layout import laid_out
from stayhand.evidence.report.shape import LEVELS, Report, Table

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{styles}</style>
</head>
<body class="report-file"><h1>{title}</h1>{note}<main>{reports}</main></body>
</html>
"""


def styles() -> str:
    return files(__package__).joinpath("static", "report.css").read_text(encoding="utf-8")


def as_html(reports: Mapping[str, Report], title: str = "stayhand report", note: str = "") -> str:
    """Several reports stand side by side, each under its name."""
    parts = [f"<div>{_tag('h2', name)}{body(report)}</div>" for name, report in reports.items()]
    return _PAGE.format(title=text(title), styles=styles(), note=_tag("p", note), reports="".join(parts))


def body(report: Report) -> str:
    return f'<div class="report">{"".join(_parts(report))}</div>'


def _parts(report: Report) -> Iterator[str]:
    yield _tag("p", report.covers, "aside")
    for finding in report.findings:
        yield f'<div class="finding {finding.level}">{_tag("span", LEVELS[finding.level])}'
        yield f"<div>{_tag('strong', finding.headline)}{_tag('p', finding.detail)}</div></div>"
    if not report.findings:
        yield _tag("p", "Nothing stands out.")
    for section in report.sections:
        yield f"<section>{_tag('h2', section.title)}{_tag('p', section.basis, 'aside')}"
        yield from map(figure, section.charts)
        yield from (_table(report, table) for table in section.tables)
        yield "</section>"


def _table(report: Report, table: Table) -> str:
    columns, rows, note = laid_out(report, table)
    kinds = ["words" if column.unit == "text" else "" for column in columns]
    head = "".join(_tag("th", column.title, kind) for column, kind in zip(columns, kinds, strict=True))
    lines = ("".join(_tag("td", cell or " ", kind) for cell, kind in zip(row, kinds, strict=True)) for row in rows)
    return (
        f'{_tag("h3", table.title)}<div class="scroll" tabindex="0" role="group" aria-label="{text(table.title)}">'
        f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(f'<tr>{line}</tr>' for line in lines)}</tbody></table>"
        f"</div>{_tag('p', note, 'aside')}"
    )


def _tag(name: str, words: str, kind: str = "") -> str:
    attribute = f' class="{kind}"' if kind else ""
    return f"<{name}{attribute}>{text(words)}</{name}>" if words else ""

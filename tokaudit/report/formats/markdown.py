"""Markdown for a job summary or a pull request comment: the verdict first, and never too long to post."""

from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum

from tokaudit.core.finding import Finding, Severity
from tokaudit.core.wording import counted
from tokaudit.report.formats import costs, summary
from tokaudit.report.formats.gaps import caveats, gaps
from tokaudit.report.formats.grid import Grid, grids, repeats
from tokaudit.report.formats.markdown_text import advice, code, fence, prose
from tokaudit.report.formats.places import Places
from tokaudit.report.formats.plain import proof, snippet
from tokaudit.report.formats.review import review
from tokaudit.report.formats.runtimes import HEADS, RuntimeTable, runtime_table
from tokaudit.report.formats.supports import supports_line
from tokaudit.report.formats.view import View
from tokaudit.report.formats.visible import defused, visible
from tokaudit.report.model import AuditResult, Report, Verdict

MOST_BYTES = 60_000
"""A comment on GitHub holds 65,536 characters. The rest is room for what a workflow adds."""
_CUT = "**Shortened to fit a comment.** The JSON and HTML reports hold everything."
_LONGEST_BLOCK = 8_000
_MARKED = {"fail": "**error: {}**", "warning": "warning: {}", "blocked": "**{}**"}


class _Need(IntEnum):
    """Where the report is too long, the last of these goes first."""

    VERDICT = 0
    GAP = 1
    FAILURE = 2
    PASSING_VERDICT = 3
    WARNING = 4
    CONTEXT = 5
    NOTE = 6
    SNIPPET = 7


Block = tuple[_Need, str]


def render(report: Report, view: View) -> str:
    several = len(report.audits) != 1
    blocks = [(_Need.VERDICT, f"## {report.verdict.upper()}: tokaudit, {summary.tally(report)}")] if several else []
    blocks += [(_Need.GAP, _grid(grid, view.encoding)) for grid in grids(report)]
    if table := costs.costs(report):
        blocks.append((_Need.WARNING, _costs(table, view.encoding)))
    for audit in report.audits:
        title = f"### {audit.verdict.upper()}:" if several else f"## {audit.verdict.upper()}: tokaudit,"
        blocks += _audit(audit, title, view, ("", []) if view.verbose else repeats(report, audit))
    blocks += [(_Need.WARNING, f"**Notice:** {prose(notice, view.encoding)}") for notice in report.notices]
    return _fitted([(need, defused(text)) for need, text in blocks])


def _fitted(blocks: list[Block]) -> str:
    """Whole blocks are left out, so that no fence stays open."""
    kept, room = [], MOST_BYTES - len(_CUT) - 1
    for at in sorted(range(len(blocks)), key=lambda at: blocks[at][0]):
        room -= len(blocks[at][1].encode()) + 2
        if room < 0:
            break
        kept.append(at)
    shown = [blocks[at][1] for at in sorted(kept)]
    if len(kept) < len(blocks):
        shown.insert(1, _CUT)
    return "\n\n".join(shown) + "\n"


def _line(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _runtimes(table: RuntimeTable, encoding: str) -> Iterator[Block]:
    lines = [_line(*HEADS), _line(*["---"] * len(HEADS))]
    for row in table.rows:
        cells = (_MARKED.get(outcome, "{}").format(prose(words, encoding)) for outcome, words in row.cells)
        lines.append(_line(code(row.name, encoding), *cells))
    if table.rows:
        yield _Need.GAP, "\n".join(lines)
    if table.parsers:
        yield _Need.GAP, f"**Parsers:** {prose(' '.join(table.parsers), encoding)}"
    if table.skipped:
        yield _Need.CONTEXT, f"**Runtimes skipped:** {prose(' '.join(table.skipped), encoding)}"
    if table.confinement:
        yield _Need.CONTEXT, f"**Confined:** {prose(table.confinement, encoding)}"


def _costs(table: Mapping[str, Sequence[costs.Cost]], encoding: str) -> str:
    lines = [f"**{costs.TITLE}:**", "", _line("Text", "Tokenizer", *costs.HEADS)]
    lines.append(_line("---", "---", *["---:"] * len(costs.HEADS)))
    for group, rows in table.items():
        lines += [_line(code(group, encoding), code(each.tokenizer, encoding), *each.cells) for each in rows]
    return "\n".join(lines)


def _grid(grid: Grid, encoding: str) -> str:
    def marked(word: str) -> str:
        return word if word in ("pass", "skip", "warning") else f"**{word}**"

    lines = [f"{code(grid.name, encoding)} by release of transformers:", ""]
    lines += [_line("Check", *(code(release, encoding) for release in grid.releases), "")]
    lines += [_line(*["---"] * (len(grid.releases) + 2))]
    lines += [_line(code(row.check, encoding), *map(marked, row.cells), "differs" * row.differs) for row in grid.rows]
    return "\n".join([*lines, _line("**Verdict**", *map(marked, grid.verdicts), "")])


def _audit(audit: AuditResult, title: str, view: View, repeated: tuple[str, list[Finding]]) -> Iterator[Block]:
    encoding = view.encoding
    need = _Need.PASSING_VERDICT if audit.verdict is Verdict.PASS else _Need.VERDICT
    yield need, f"{title} {code(summary.name(audit), encoding)}"
    if audit.reason is None:
        verdict = " ".join(f"{part.capitalize()}." for part in (summary.counts(audit), summary.scope(audit)) if part)
        yield need, f"**{verdict}** {prose(', '.join(summary.context(audit)), encoding)}"
    if supported := supports_line(audit):
        yield _Need.CONTEXT, f"**Chat:** {prose(supported, encoding)}"
    if table := runtime_table(audit):
        yield from _runtimes(table, encoding)
    for gap in gaps(audit):
        yield _Need.GAP, f"> **{gap.what.capitalize()}:** {prose(gap.detail, encoding)}"
    for caveat in caveats(audit):
        yield _Need.WARNING, f"> **Caveat:** {prose(str(caveat), encoding)}"
    yield from _findings(audit, view, *repeated)
    for outcome, word in (("pass", summary.passed(audit)), ("warning", "warned"), ("skip", "skipped")):
        if (ids := summary.checks_that(audit, outcome)) and not (outcome == "skip" and summary.is_template(audit)):
            yield _Need.CONTEXT, f"**{len(ids)} {word}:** {prose(', '.join(ids), encoding)}"
    if headlines := [line for line in map(summary.headline, audit.checks) if line]:
        yield _Need.CONTEXT, f"**Measured:** {prose('; '.join(headlines), encoding)}"
    yield from _review(audit, view)


def _findings(audit: AuditResult, view: View, release: str, same: list[Finding]) -> Iterator[Block]:
    """Its own, then the inherited ones, and one line for those that are the `same` under an earlier `release`."""
    places, encoding = Places(audit), view.encoding
    own, inherited = summary.apart([pair for pair in summary.ranked(audit) if pair[1] not in same])
    for check, finding in own:
        yield from _finding(check, finding, places, view)
    if inherited:
        yield _Need.GAP, f"**Inherited:** {prose(summary.inheritance(inherited, view.fail_on), encoding)}"
    for check, finding in inherited:
        yield from _finding(check, finding, places, view)
    if same:
        checks = ", ".join(dict.fromkeys(id for id, finding in summary.ranked(audit) if finding in same))
        head = f"**{counted(len(same), 'finding')} as under** {code(release, encoding)}"
        yield _Need.FAILURE, f"{head}: {prose(checks, encoding)}"


def _review(audit: AuditResult, view: View) -> Iterator[Block]:
    if not (covered := review(audit, view)):
        return
    encoding = view.encoding
    yield _Need.GAP, f"> **{covered.caveat}**"
    for label, value in covered.rows:
        shown = advice(value, encoding) if label.startswith("safe") else prose(value, encoding)
        yield _Need.FAILURE, f"**{prose(label.capitalize(), encoding)}:** {shown}"
    if covered.fields:
        rows = [f"| {prose(field, encoding)} | {prose(count, encoding)} |" for field, count in covered.fields]
        yield _Need.CONTEXT, "\n".join(["| Message field | Control tokens forged |", "| --- | --- |", *rows])
    hashes = [visible(f"{digest}  {name}", encoding) for name, digest in audit.files.items()]
    yield _Need.SNIPPET, f"**SHA-256:**\n\n{fence(hashes, 'text')}"


def _finding(check: str, finding: Finding, places: Places, view: View) -> Iterator[Block]:
    encoding, ignored = view.encoding, finding.ignored is not None
    fails = summary.fails(finding, view.fail_on)
    minor = not fails and (ignored or finding.severity is Severity.NOTE)
    level = f"Ignored {finding.severity}" if ignored else finding.severity.capitalize()
    head = f"**{level}** {code(summary.label(check, finding), encoding)}"
    message = prose(finding.message, encoding)
    if finding.ignored is not None:
        message += f" (**reason:** {prose(finding.ignored, encoding)})"
    if minor and not view.verbose:
        yield _Need.NOTE, f"- {head}: {message}"
        return
    if finding.location:
        place = places.of(finding.location)
        head += f" at {code(f'{place.path}:{place.line}', encoding)}"
    parts = [f"{head}: {message}"]
    if rows := proof(finding, view):
        parts.append(_bounded(fence(rows, "text"), "The witness is too long for this page. The JSON report holds it."))
    if finding.fix:
        parts.append(f"**Fix:** {advice(finding.fix, encoding)}")
    yield _Need.FAILURE if fails else _Need.NOTE if minor else _Need.WARNING, "\n\n".join(parts)
    if finding.reproduce and (fails or view.verbose):
        script = _bounded(fence(snippet(finding, view), "python"), "The JSON report holds this long script.")
        yield _Need.SNIPPET, f"<details><summary>Reproduce with Python</summary>\n\n{script}\n\n</details>"


def _bounded(block: str, instead: str) -> str:
    return block if len(block.encode()) <= _LONGEST_BLOCK else instead

"""Audit a model's tokenizer. `audit` runs an audit; the other names are for reading reports and writing checks."""

# Names are imported on first use, since `tokaudit --help` should not pay for them.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from tokaudit.api import audit
    from tokaudit.auditing.audit import Audit
    from tokaudit.auditing.findings import counted, error, finding, listed, note, warning
    from tokaudit.auditing.registry import Check, Need, check
    from tokaudit.auditing.scripts import literal, printing
    from tokaudit.auditing.search import Found, shrink
    from tokaudit.auditing.witnesses import script, show, show_decoded
    from tokaudit.engines.attempts import Attempt
    from tokaudit.engines.engine import LoadFailure
    from tokaudit.engines.failure import Failure, answered
    from tokaudit.engines.loaders import Loader
    from tokaudit.engines.paths import Conversation, EncodePath
    from tokaudit.engines.serving import Call, Cost, Stream
    from tokaudit.engines.tokenizer import Tokenizer
    from tokaudit.errors import Blocked, Skip, TokauditError, UsageError
    from tokaudit.files.code import Code
    from tokaudit.files.declared import Declared, Template
    from tokaudit.files.folder import Files
    from tokaudit.files.vocabulary import Token, byte_spelling, spelled_bytes
    from tokaudit.options import Options
    from tokaudit.report.finding import Finding, Location, Severity, Witness
    from tokaudit.report.model import AuditResult, CheckResult, Report, Status, Verdict
    from tokaudit.servers.server import Server
    from tokaudit.snapshot.rows import EmbeddingRows

__all__ = [
    "Attempt",
    "Audit",
    "AuditResult",
    "Blocked",
    "Call",
    "Check",
    "CheckResult",
    "Code",
    "Conversation",
    "Cost",
    "Declared",
    "EmbeddingRows",
    "EncodePath",
    "Failure",
    "Files",
    "Finding",
    "Found",
    "LoadFailure",
    "Loader",
    "Location",
    "Need",
    "Options",
    "Report",
    "Server",
    "Severity",
    "Skip",
    "Status",
    "Stream",
    "Template",
    "TokauditError",
    "Token",
    "Tokenizer",
    "UsageError",
    "Verdict",
    "Witness",
    "answered",
    "audit",
    "byte_spelling",
    "check",
    "counted",
    "error",
    "finding",
    "listed",
    "literal",
    "note",
    "printing",
    "script",
    "show",
    "show_decoded",
    "shrink",
    "spelled_bytes",
    "warning",
]

_HOMES = {
    "files.code": "Code",
    "files.declared": "Declared Template",
    "files.folder": "Files",
    "options": "Options",
    "api": "audit",
    "auditing.audit": "Audit",
    "auditing.findings": "counted error finding listed note warning",
    "auditing.registry": "Check Need check",
    "auditing.scripts": "literal printing",
    "auditing.search": "Found shrink",
    "auditing.witnesses": "script show show_decoded",
    "engines.attempts": "Attempt",
    "engines.engine": "LoadFailure",
    "engines.failure": "Failure answered",
    "engines.loaders": "Loader",
    "engines.paths": "Conversation EncodePath",
    "engines.serving": "Call Cost Stream",
    "engines.tokenizer": "Tokenizer",
    "errors": "Blocked Skip TokauditError UsageError",
    "files.vocabulary": "Token byte_spelling spelled_bytes",
    "report.finding": "Finding Location Severity Witness",
    "report.model": "AuditResult CheckResult Report Status Verdict",
    "servers.server": "Server",
    "snapshot.rows": "EmbeddingRows",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for home, names in _HOMES.items():
            if name in names.split():
                return getattr(import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)

"""A transcriber is given sound or images, so what harms only encoding touches its fine-tuning labels alone."""

from dataclasses import replace

from tokaudit.core.finding import Finding, Severity, Use
from tokaudit.facts.audit import Audit

FOR_TRANSCRIBERS = "A warning for a transcriber, which encodes only its fine-tuning labels."


def encodes_only_labels(audit: Audit) -> bool:
    """Not so where a chat template prompts the model, or where it has a text encoder beside the one for speech."""
    has_two_encoders = {"encoder_layers", "speech_encoder_layers"} <= audit.files.json("config.json").keys()
    return Use.TRANSCRIBE in audit.uses and not audit.declared.templates and not has_two_encoders


def in_encoding(audit: Audit, finding: Finding) -> Finding:
    """A finding that leaves decoding whole, at the level that its harm to this model calls for."""
    if finding.severity is not Severity.ERROR or not encodes_only_labels(audit):
        return finding
    why = "This model only transcribes, so that touches its fine-tuning labels and not its transcripts."
    return replace(finding, severity=Severity.WARNING, message=f"{finding.message.removesuffix('.')}. {why}")

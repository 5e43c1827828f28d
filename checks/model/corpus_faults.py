"""What can be wrong with a row of the user's corpus."""

from tokaudit import Kind, Severity, Use

CONTROL = Kind(
    "row-holds-control",
    Severity.WARNING,
    "A row's text gives a control token, so training teaches the model a boundary where there is none.",
    "Remove the token from those rows, or drop them.",
    detail="Not reported for a BOS that starts a plain text, an EOS that ends one, a whole chat that is formatted "
    "already, reasoning and tool tags in an answer, or the media placeholders of a model that sees or hears.",
)
TOO_LONG = Kind(
    "row-too-long",
    Severity.WARNING,
    "A row has more tokens than the length limit, so its end is cut off or overruns the model.",
    "Split or drop those rows.",
    detail="The limit is the least of `model_max_length`, the model's positions and sentence-transformers' "
    "`max_seq_length`.",
)
LOSES_TEXT = Kind(
    "row-loses-text",
    Severity.WARNING,
    "Part of a row becomes the unknown token or vanishes, so the model never sees it.",
    "Replace those characters, add tokens for them, or choose a model whose vocabulary has them.",
    detail="Case, accents and spacing don't count.",
)
SECOND_BOS = Kind(
    "row-second-bos",
    Severity.WARNING,
    "A row starts with two BOS tokens once it is encoded, which no prompt does at inference.",
    "Remove the BOS from those rows, or encode them with add_special_tokens=False.",
)
NOT_ENCODED = Kind(
    "row-not-encoded",
    Severity.WARNING,
    "The tokenizer fails on a row, which stops the training run.",
    "Drop those rows, or mend the tokenizer.",
)
BREAKS_TEMPLATE = Kind(
    "row-breaks-template",
    Severity.WARNING,
    "The chat template refuses a row's conversation or fails on it, which stops the training run.",
    "Give those rows the roles and the order that the template takes, or drop them.",
)
NO_TEMPLATE = Kind(
    "rows-need-template",
    Severity.WARNING,
    "The corpus holds conversations, and the tokenizer has no chat template to write them with.",
    "Give the tokenizer the template that you will train with. --template FILE tries one.",
    affects=Use.GENERATE,
)
DROPPED = Kind(
    "row-loses-message",
    Severity.WARNING,
    "The chat template leaves out a message of a row, so the model never sees it.",
    "Give those messages a role and a place that the template writes.",
)
EMPTY_MASK = Kind(
    "row-empty-mask",
    Severity.WARNING,
    "A conversation has no answer in its assistant mask, so assistant-only training learns nothing from it.",
    'Give each of those rows an answer with the role "assistant", inside the template\'s {% generation %} block.',
    detail="A note where no row has an answer and the template has no such block, as with prompts for reinforcement "
    "learning.",
)
OVERSIZED = Kind(
    "row-oversized",
    Severity.WARNING,
    "A row has over 1,000,000 characters, so it was not tried. Often it is a whole file without its line breaks.",
    "Split or drop those rows.",
)
KINDS = (
    *(OVERSIZED, CONTROL, TOO_LONG, LOSES_TEXT, SECOND_BOS, NOT_ENCODED),
    *(BREAKS_TEMPLATE, NO_TEMPLATE, DROPPED, EMPTY_MASK),
)

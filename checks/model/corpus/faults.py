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
    detail="The limit is the least of `--max-length`, `model_max_length`, the model's positions and "
    "sentence-transformers' `max_seq_length`.",
)
LOSES_TEXT = Kind(
    "row-loses-text",
    Severity.WARNING,
    "Part of a row becomes the unknown token or vanishes, so the model never sees it.",
    "Replace those characters, add tokens for them, or choose a model whose vocabulary has them.",
    detail="Case, accents, spacing and control characters don't count.",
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
    "The chat template leaves out a row's message, call, tools or reasoning, so the model never sees it.",
    "Give that part a role, a key and a place that the template writes, or train with a template that has them.",
)
PAST_REASONING = Kind(
    "row-loses-past-reasoning",
    Severity.NOTE,
    "The chat template leaves out the reasoning of a row's earlier turns, as most do, so only the last is learnt.",
    "To learn all of it, make a row of each turn with the turns before it.",
)
NULLS = Kind(
    "row-padded-with-nulls",
    Severity.WARNING,
    "A row's calls or tools hold a null for each key of other rows, so the model learns to write those too.",
    "Keep messages and tools in the Json feature of datasets, or drop the nulls just before each row is rendered.",
    detail="Arrow and Parquet give a column one type for all rows, and an export to JSON keeps their nulls. In JSON, a "
    "null argument counts only if its tool does not declare it.",
)
UNCONVERTED = Kind(
    "row-needs-converting",
    Severity.WARNING,
    "The template fails on a row as it is stored, or garbles it, though it takes the same row in plainer form.",
    "Before training, join each message's text parts, parse arguments that are JSON strings, and drop empty lists of "
    "calls. Or mend the template with `tokaudit fix`.",
    detail="TRL hands a row to the template as it is. Ignore this if your trainer converts rows.",
)
UNKNOWN_ROLE = Kind(
    "row-unknown-role",
    Severity.WARNING,
    "A message has a role that the template does not know, so no server sends it and no mask takes it for an answer.",
    'Rename it to one that the template knows, such as "user" or "assistant", in lower case.',
)
EMPTY_MASK = Kind(
    "row-empty-mask",
    Severity.WARNING,
    "A conversation has no answer in its assistant mask, so assistant-only training learns nothing from it.",
    'Give each of those rows an answer with the role "assistant". A {% generation %} block has to hold it.',
    detail="A note where no row has an answer and the template has no such block, as with prompts for reinforcement "
    "learning.",
)
OVERSIZED = Kind(
    "row-oversized",
    Severity.WARNING,
    "A row has over 1,000,000 characters, so it was not tried. Often it is a whole file without its line breaks.",
    "Split or drop those rows.",
)
MALFORMED = Kind(
    "row-malformed",
    Severity.WARNING,
    "A row is no text, conversation or list of ids, so it stops the training run or is passed over.",
    "Mend or drop those rows.",
)
EMPTY_ANSWER = Kind(
    "row-empty-answer",
    Severity.WARNING,
    "A row has a blank answer, so the model learns to say nothing.",
    "Fill in those answers, or drop the rows.",
    detail="A conversation with no other answer is `row-empty-mask`.",
)
ANSWER_LOST = Kind(
    "row-loses-answer",
    Severity.WARNING,
    "`--max-length` cuts a row before its first answer, so nothing is learnt from it.",
    "Raise the length, or shorten or drop those rows.",
)
END_LOST = Kind(
    "row-loses-turn-end",
    Severity.WARNING,
    "A row is cut in the middle of an answer, so the model learns an answer that never ends.",
    "Raise the length, or shorten or drop those rows.",
    detail="By `--max-length`, or by the trainer that tokenized it.",
)
PAIR_HALF = Kind(
    "pair-lacks-side",
    Severity.WARNING,
    "A preference pair lacks its chosen or its rejected answer.",
    "Fill in that answer, or drop the rows.",
    detail="A note where no row has both, as when only the chosen answers are trained on.",
)
PAIR_EQUAL = Kind(
    "pair-equal",
    Severity.WARNING,
    "The two sides of a preference pair reach the model alike, so it teaches nothing.",
    "Drop those rows.",
)
PAIR_PROMPTS = Kind(
    "pair-prompts-differ",
    Severity.WARNING,
    "The two sides of a preference pair answer different prompts, so the model learns to prefer a prompt.",
    "Give both sides the same messages before the answer, or drop those rows.",
)
PAIR_CUT = Kind(
    "pair-equal-when-cut",
    Severity.WARNING,
    "The two sides of a preference pair differ only past the length limit, so it teaches nothing.",
    "Raise the length, or shorten or drop those rows.",
)
_AGAIN = "Tokenize the data again with this tokenizer and its template, and delete the trainer's cached copy."
ID_RANGE = Kind(
    "row-id-out-of-range",
    Severity.ERROR,
    "A tokenized row has an id with no embedding row, which crashes the training run.",
    f"{_AGAIN} If you added tokens, resize the embeddings and give --vocab-size.",
)
FOREIGN = Kind(
    "row-other-tokenizer",
    Severity.WARNING,
    "A row's ids are not how this tokenizer encodes any text, so another one made them.",
    _AGAIN,
    detail="The first 256 ids are decoded and encoded again, and five, and one in 25, must differ. So some rows "
    "of such data go unnoticed, above all short ones.",
)
DEPARTS = Kind(
    "row-departs-from-template",
    Severity.WARNING,
    "A row's ids are not those that the chat template gives for its messages, so the model is trained on other prompts "
    "than it is served with.",
    f"{_AGAIN} Or ship the template that you train with.",
)
NO_LABELS = Kind(
    "row-no-labels",
    Severity.WARNING,
    "No token of a tokenized row is learnt, so it wastes a step, and a batch of such rows has a loss of NaN.",
    "Check that the trainer finds the answers in this chat format, and that no row is cut before its answer.",
)
LABELS_WRONG = Kind(
    "row-labels-misplaced",
    Severity.WARNING,
    "A row's labels are shifted, are other ids or cover the padding, so the model learns to predict the wrong token.",
    "Give each place the id that stands there, or -100. transformers shifts the labels itself.",
    detail="Labels are judged only for a model that predicts the next token and has no encoder.",
)
PROMPT_LEARNT = Kind(
    "row-prompt-learnt",
    Severity.WARNING,
    "A row's labels cover a user's message, so the model learns to write that too.",
    "Train on the answers alone: in TRL, set assistant_only_loss=True with `tokaudit training-template`.",
    detail="A note where every row is learnt whole, which is a choice, and TRL's default for conversations.",
)
END_NOT_LEARNT = Kind(
    "row-turn-end-not-learnt",
    Severity.WARNING,
    "The token that ends a row's answer has no label, so the model never learns to stop.",
    "Put the turn's end inside the mask, and do not mask padding by an id that also ends turns.",
)

HARMS = {
    MALFORMED: "the row cannot be used: {each}",
    OVERSIZED: "the row has over 1,000,000 characters, so it was not tried",
    CONTROL: "{quoted} in the text is read as a control token",
    TOO_LONG: "the text is over the limit of {limit}, so its end is cut off or overruns the model. {longest}",
    ANSWER_LOST: "the limit of {limit} cuts off the whole answer, so nothing is learnt",
    END_LOST: "an answer is cut off before its end, so the model does not learn to stop there",
    LOSES_TEXT: "part of the text becomes the unknown token or vanishes, so the model never sees it",
    SECOND_BOS: "the ids start with two BOS tokens, which no prompt does at inference",
    NOT_ENCODED: "the tokenizer fails: {first}",
    BREAKS_TEMPLATE: "the chat template fails: {first}",
    NO_TEMPLATE: "there is a conversation, and the tokenizer has no chat template to write it with",
    DROPPED: "the chat template leaves out {details}, so the model never sees it",
    PAST_REASONING: "the chat template leaves out {details} in the turns before the last question",
    NULLS: "the prompt has a null for each argument or property that only other rows have, and the model learns those",
    UNCONVERTED: "the template does not take the row's text parts, arguments in a string or empty fields: {each}",
    UNKNOWN_ROLE: "a message has the role {quoted}, which the template does not know",
    EMPTY_MASK: "the assistant mask holds no answer, so assistant-only training learns nothing there",
    EMPTY_ANSWER: "an answer is blank, so the model learns to say nothing",
    PAIR_HALF: "the {details} answer is missing",
    PAIR_EQUAL: "the chosen and the rejected answer reach the model alike, so the pair teaches nothing",
    PAIR_PROMPTS: "the chosen and the rejected side have different prompts",
    PAIR_CUT: "the chosen and the rejected side differ only past the limit of {limit}, so the pair teaches nothing",
    ID_RANGE: "an id has no embedding row, which crashes the training run. The first is {first}",
    FOREIGN: "the ids are not how this tokenizer encodes any text, so another one made them",
    DEPARTS: "the ids are not those that the chat template gives for the row's messages. In the first, {first}",
    NO_LABELS: "nothing of the row, or of an example packed into it, is learnt: it has no label but -100",
    LABELS_WRONG: "the labels {each}",
    PROMPT_LEARNT: "a user's message is learnt, so the model learns to write that too",
    END_NOT_LEARNT: "{details} ends an answer and is not learnt, so the model never learns to stop",
}
"""Each kind in the order of the report, with the end of its message."""

"""What a library that reads tokenizers declares about itself, so that nothing else needs to know its name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .backend import Backend

if TYPE_CHECKING:
    from tokaudit.source.files.code import Code
    from tokaudit.source.files.declared import Declared
    from tokaudit.source.files.folder import Files


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What a program can do, and how it differs from transformers by design. The defaults are those of transformers."""

    encodes: bool = True
    """It turns text into ids. One that does not only renders chats, and only checks of templates run on it."""
    decodes: bool = True
    """It turns ids into text."""
    reads_controls: bool = True
    """Text that spells a control token gives its id."""
    adds_framing: bool = True
    """It puts BOS and EOS around a text."""
    knows_added: bool = True
    """Its file lists the repository's added tokens."""
    hides_special: bool = True
    """Its decoding can leave special tokens out."""
    always_hides_special: bool = False
    """Its decoding cannot keep them."""
    joins_pieces: bool = False
    """Its decoding keeps the space that SentencePiece puts before a text."""
    spells_pieces: bool = False
    """Its decoding joins SentencePiece's pieces as they are spelled, with `▁` for a space."""
    streams: bool = True
    """It can be asked to decode id by id."""
    renumbered: bool = False
    """A class may shift its ids by a constant, and prepare text before handing it over."""
    sized_by_highest_id: bool = False
    """Its size is its highest id and one, whatever gaps there are, and no config goes with its file."""
    leaves_gaps: bool = False
    """Ids without a token are normal in its vocabularies."""
    chooses_stops: bool = False
    """It decides by itself at which ids generation stops, and reports them as `stops_at_ID` settings."""
    is_reference: bool = False
    """It defines what tokenizer.json means."""
    is_conversion: bool = False
    """Its file is made from the repository's others, so it is judged against them and never speaks for them."""
    authority: int = 0
    """Where files disagree, transformers itself prefers that of the library with the highest."""
    is_served: bool = False
    """It lists no vocabulary, takes a request for each input, and may hand a message to the template as parts."""
    is_slow: bool = False
    """A request takes a tenth of a second or more, so it is sent few and long texts."""
    takes_bulk: bool = False
    """It answers thousands of requests a second, so it is sent every token, every character and long texts."""
    runs_apart: bool = False
    """It is installed without transformers, so a snippet quotes what transformers gives."""
    strips_bos: bool = False
    """It takes BOS off a prompt, and adds it again as an id."""
    takes_keywords: bool = True
    """A template's own variables, such as `enable_thinking`, can be given."""
    own_template: str = ""
    """For one that does not run the repository's template, how a publisher gives it another."""
    split_switch: tuple[str, str] = ("pass", "split_special_tokens=True")
    """A verb and a setting, which make it read control tokens as plain text."""
    remedy: str = ""
    """What to do where it changes text, for a file with no pipeline to edit. `{}` stands for the file."""

    @property
    def finds_added(self) -> bool:
        """Whether it is meant to find the repository's added tokens in text."""
        return self.knows_added and self.reads_controls


def served(**differences: Any) -> Traits:
    """The traits of an inference runtime or a server. It is asked for BOS and EOS only if it says that it adds them."""
    usual: dict[str, Any] = {"is_served": True, "adds_framing": False, "hides_special": False, "streams": False}
    return Traits(**usual | differences)


@dataclass(frozen=True)
class Repository:
    """The files that a runtime chooses from."""

    files: "Files"
    declared: "Declared"
    code: "Code"

    @property
    def lacks_tokenizer_config(self) -> bool:
        """Whether no file was written for transformers' tokenizer classes."""
        own = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "chat_template.jinja")
        if self.declared.lone_template:
            return True
        return not self.code.reference and not any(name in self.files for name in own)

    @property
    def names_no_class(self) -> bool:
        """Whether the model's config does not tell `AutoTokenizer` which class to take either."""
        named = self.files.get("config.json", "model_type") or self.declared.tokenizer_class
        return self.lacks_tokenizer_config and not (named or self.files.problem("config.json"))


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How a runtime loads one repository, in a worker and in a finding's snippet."""

    file: str
    """The backend gets its path as `file`."""
    variable: str
    setup: str
    """Python that loads it into `variable` without tokaudit. It may use `folder`, the path of the files."""
    expressions: Mapping[str, str]
    """Python for `call` and `decode`, with `{tok}`, `{input}` and `{keywords}` to be filled in."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """The backend's other arguments."""
    alone: bool = False
    """Whether it stands in for `AutoTokenizer`, which has nothing to go on here."""


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """`plan` runs in tokaudit's own process and only reads. `backend` runs in a confined worker."""

    name: str
    plan: Callable[[Repository], Plan | None]
    backend: Callable[..., Backend]
    traits: Traits = Traits()
    extra: str | None = None
    """The extra of tokaudit that installs it, unless every install has it."""
    package: str | None = None
    """The distribution that `extra` brings."""
    optional: bool = False
    """Whether a repository that also has other files is audited in full without it."""

    @property
    def install(self) -> str:
        return f'pip install "tokaudit[{self.extra}]"'

import pytest
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from support import tiny
from support.auditing import audit, run_check
from support.loading import only, slow_gpt2
from support.releases import needs_v5
from tokaudit import Audit
from tokaudit_checks.files.class_causes import NEEDED

FILE, CONFIG = "tokenizer.json", "tokenizer_config.json"
GONE = object()


def change(repo, file, keys, value):
    with repo.edit(file) as holder:
        for key in keys[:-1]:
            holder = holder[key]
        if value is GONE:
            del holder[keys[-1]]
        else:
            holder[keys[-1]] = value
    return repo


def old_gpt2(path):
    """Saved before the config had a table of added tokens."""
    return change(slow_gpt2(path), CONFIG, ["added_tokens_decoder"], GONE)


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize(
    ("build", "file", "keys", "value", "words"),
    [
        (tiny.wordpiece, FILE, ["post_processor", "pair"], GONE, "post_processor.pair is missing"),
        (tiny.byte_level, FILE, ["added_tokens", 1, "lstrip"], None, "added_tokens[1].lstrip is null"),
        (tiny.byte_level, FILE, ["model", "vocab", "a"], -1, "model.vocab.a is -1"),
        (tiny.byte_level, FILE, ["model", "merges", 3], "a b", "model.merges[3]"),
        (tiny.sentencepiece, FILE, ["decoder", "decoders", 1, "type"], "Bytes", "decoder.decoders[1].type"),
        (tiny.byte_level, FILE, ["comment"], "mine", "comment is no key"),
        (tiny.byte_level, CONFIG, ["eos_token"], 2, "eos_token in tokenizer_config.json is 2"),
        (tiny.byte_level, CONFIG, ["padding_side"], "Left", "padding_side"),
        (tiny.byte_level, CONFIG, ["added_tokens_decoder", "x"], {}, "added_tokens_decoder.x"),
        (tiny.byte_level, CONFIG, ["chat_template"], [{"name": "default"}], "chat_template[0].template"),
        (tiny.wordpiece, CONFIG, ["do_lower_case"], "true", "do_lower_case"),
        (tiny.byte_level, "config.json", ["eos_token_id"], "2", "eos_token_id in config.json"),
        (old_gpt2, "special_tokens_map.json", ["eos_token"], {"content": 2}, "eos_token.content"),
        (slow_gpt2, "vocab.json", ["a"], "7", "a in vocab.json"),
    ],
)
def test_a_value_that_stops_the_load_is_named(tmp_path, build, file, keys, value, words, static):
    finding = only(change(build(tmp_path), file, keys, value), static=static)
    assert (finding.kind, finding.severity) == ("file-rejected" if file == FILE else "load-failed", "error")
    assert (finding.location.file == file or f"See {file}" in finding.fix) and words in finding.message


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize(
    ("build", "file", "keys", "value"),
    [
        (tiny.wordpiece, FILE, ["normalizer", "type"], GONE),
        (tiny.byte_level, FILE, ["model", "type"], GONE),
        (tiny.byte_level, FILE, ["pre_tokenizer", "use_regex"], GONE),
        (tiny.byte_level, CONFIG, ["do_lower_case"], "true"),
        (tiny.byte_level, CONFIG, ["bos_token"], {"__type": "AddedToken", "content": "<|im_start|>"}),
        (tiny.byte_level, "special_tokens_map.json", ["eos_token"], {"content": 2}),
        (tiny.byte_level, "config.json", ["eos_token_id"], [1, 2]),
    ],
)
def test_an_odd_value_that_loads_passes(tmp_path, build, file, keys, value, static):
    assert not run_check("load", change(build(tmp_path), file, keys, value), static=static).findings


def test_every_step_of_the_installed_library_is_known(tmp_path):
    arguments = {
        "Replace": (Regex("a"), "b"),
        "Prepend": ("a",),
        "Split": ("a", "isolated"),
        "CharDelimiterSplit": ("a",),
        "BertProcessing": (("a", 0), ("a", 0)),
        "RobertaProcessing": (("a", 0), ("a", 0)),
        "Sequence": ([],),
    }
    tokenizer = Tokenizer(models.Unigram([("a", -1.0)], 0))
    stages = {"normalizer": normalizers, "pre_tokenizer": pre_tokenizers, "post_processor": processors}
    for stage, module in (stages | {"decoder": decoders}).items():
        base = module.Sequence.__base__
        steps = [each for each in base.__subclasses__() if each.__name__ != "Precompiled"]
        assert len(steps) >= 5
        setattr(tokenizer, stage, module.Sequence([each(*arguments.get(each.__name__, ())) for each in steps]))
    tokenizer.enable_padding(length=8)
    tokenizer.enable_truncation(8)
    tokenizer.save(str(tmp_path / FILE))
    assert run_check("load", tmp_path, static=True).status == "pass"


def test_a_whole_audit_has_one_error_for_it(tmp_path):
    repo = change(tiny.wordpiece(tmp_path), FILE, ["post_processor", "pair"], GONE)
    assert [each.kind for each in audit(repo).findings if each.severity == "error"] == ["file-rejected"]


def test_a_merge_of_a_lost_token_is_one_error(tmp_path):
    repo = change(slow_gpt2(tmp_path), "vocab.json", ["Ġthe"], GONE)
    findings = audit(repo, select=("load", "vocabulary")).findings
    assert [each.kind for each in findings if each.severity == "error"] == ["broken-merge"]


@pytest.mark.parametrize("static", [False, True])
def test_a_line_that_is_no_merge(tmp_path, static):
    repo = slow_gpt2(tmp_path).replace("merges.txt", "0.2\n", "0.2\n\n")
    assert "See merges.txt:2" in only(repo, static=static).fix


def nameless(path):
    repo = change(tiny.wordpiece(path).remove(FILE), CONFIG, ["tokenizer_class"], GONE)
    return change(repo, "config.json", ["model_type"], GONE)


@pytest.mark.parametrize("static", [False, True])
def test_no_class_is_named(tmp_path, static):
    repo = nameless(tmp_path)
    finding = only(repo, static=static)
    assert "no model_type" in finding.message and "BertTokenizer" in finding.fix
    assert not run_check("load", repo.set("config.json", model_type="bert"), static=static).findings


def test_the_advised_class_loads(tmp_path):
    repo = nameless(tmp_path).set(CONFIG, tokenizer_class="BertTokenizer")
    assert run_check("load", repo).status == "pass"


@pytest.mark.parametrize("static", [False, True])
def test_a_class_without_its_files(tmp_path, static):
    repo = tiny.sentencepiece(tmp_path).remove("config.json").set(CONFIG, tokenizer_class="MarianTokenizer")
    finding = only(repo, static=static)
    assert "source.spm" in finding.message and "PreTrainedTokenizerFast" in finding.fix
    assert not run_check("load", repo.set(CONFIG, tokenizer_class="PreTrainedTokenizerFast"), static=static).findings


@pytest.mark.parametrize("name", NEEDED)
def test_the_needed_files_are_those_of_transformers(name):
    assert {*NEEDED[name]} <= {*getattr(transformers, name).vocab_files_names.values()}
    assert not issubclass(getattr(transformers, name), transformers.PreTrainedTokenizerFast)


def own_class(path, constructor):
    repo = tiny.coded(path).set(CONFIG, auto_map={"AutoTokenizer": ["own.Own", None]}).remove(tiny.CODE)
    code = f"""from transformers import PreTrainedTokenizer
class Own(PreTrainedTokenizer):
    def __init__(self, **keywords):
        {constructor}
    @property
    def vocab_size(self):
        return len(self.table)
    def get_vocab(self):
        return {{str(id): id for id in range(self.vocab_size)}}
"""
    return repo.write("own.py", code)


def test_a_table_that_is_set_after_the_base_class_reads_it(tmp_path):
    finding = only(own_class(tmp_path, "super().__init__(**keywords); self.table = 'a' * 99; self.other = 1"))
    assert "Own sets self.table after super().__init__" in finding.message and str(finding.location) == "own.py:4"
    mended_class = own_class(tmp_path / "mended", "self.table = 'a' * 99; super().__init__(**keywords)")
    assert not run_check("load", mended_class).findings


@pytest.mark.parametrize(("name", "is_there"), [("tiktoken.model", True), ("other.model", False)])
def test_a_file_that_is_opened_in_the_working_directory(tmp_path, name, is_there):
    finding = only(own_class(tmp_path, f"open({name!r})"))
    assert ("working directory" in finding.message) == ("vocab_files_names" in finding.fix) == is_there


def test_the_fix_names_a_release_that_works(tmp_path, monkeypatch):
    monkeypatch.setattr(Audit, "release_advice", lambda self, error: f"Advice on {error}.")
    finding = only(tiny.coded(tmp_path).append(tiny.CODE, "raise ValueError('no')\n"))
    assert finding.fix.endswith("there. Advice on ValueError: no.")


def test_a_cased_vocabulary_is_not_to_be_lower_cased(tmp_path):
    repo = nameless(tmp_path)
    assert "do_lower_case" not in only(repo, static=True).fix
    repo.write("vocab.txt", repo.read("vocab.txt").upper())
    assert '"do_lower_case" to false' in only(repo, static=True).fix


@needs_v5
def test_every_integer_in_a_float_field_is_named(tmp_path):
    repo = tiny.wordpiece(tmp_path).set(
        "config.json", model_type="grounding-dino", class_cost=1, giou_cost=2, dropout=0
    )
    finding = only(repo)
    assert "class_cost as 1.0, giou_cost as 2.0." in finding.fix and finding.location.file == CONFIG
    assert run_check("load", repo.set("config.json", class_cost=1.0, giou_cost=2.0)).status == "pass"

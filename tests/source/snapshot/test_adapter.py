import json

import pytest

from support import tiny
from support.auditing import audit, kinds, run_check
from support.mock_hub import mock_hub, safetensors_header
from support.repo import Repo
from tokaudit.testing import run_audit

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
EMBED = "base_model.model.model.embed_tokens"


@pytest.fixture
def base(tmp_path):
    return tiny.byte_level(tmp_path / "base")


@pytest.fixture
def adapter(tmp_path, base):
    """It has added a token, and has not resized."""
    repo = tiny.byte_level(tmp_path / "adapter")
    repo.add_token("<|tool|>")
    repo.remove("config.json").remove("generation_config.json")
    repo.write(WEIGHTS, safetensors_header({"base_model.model.model.layers.0.q_proj.lora_A.weight": (8, 4)}))
    return repo.set(CONFIG, base_model_name_or_path=str(base), target_modules=["q_proj"])


@pytest.fixture
def hub(tmp_path):
    with mock_hub(tmp_path / "home") as hub:
        yield hub


def contents(repo):
    return {path.name: path.read_bytes() for path in repo.path.iterdir()}


def static(target, **options):
    return run_audit(str(target), static=True, **options)


def test_a_token_added_without_resizing(adapter, base):
    result = run_check("id-range", adapter)
    assert kinds(result) == {"past-table": "error"}
    assert result.findings[0].subjects == ("<|tool|>",)
    assert result.measures["rows_from"] == "base/config.json's vocab_size"
    base.write("model.safetensors", safetensors_header({"wte.weight": (len(base.vocabulary()), 4)}))
    assert static(adapter).check("id-range").measures["rows_from"] == "wte.weight in base/model.safetensors"


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        *("weight", "base_layer.weight", "modules_to_save.weight", "modules_to_save.default.weight"),
        *("token_adapter.base_layer.weight", "lora_embedding_A"),
    ],
)
def test_a_saved_embedding_wins_over_the_base(adapter, base, name, given):
    rows = len(adapter.vocabulary())
    adapter.write(WEIGHTS, safetensors_header({f"{EMBED}.{name}": (8, rows) if "lora" in name else (rows, 4)}))
    result = static(adapter, base=str(base) if given else None).check("id-range")
    assert (result.status, result.findings, result.measures["rows"]) == ("pass", (), rows)
    assert result.measures["rows_from"] == f"{EMBED}.{name} in {WEIGHTS}"


@pytest.mark.parametrize(
    "name", [f"{EMBED}.token_adapter.trainable_tokens_delta", f"{EMBED}.lora_embedding_B", "base_model.lm_head.weight"]
)
def test_other_tensors_are_not_the_table(adapter, name):
    adapter.write(WEIGHTS, safetensors_header({name: (9000, 4)}))
    assert kinds(static(adapter).check("id-range")) == {"past-table": "error"}


def test_a_saved_embedding_that_cannot_be_read_is_neither_a_pass_nor_an_alarm(adapter):
    adapter.set(CONFIG, modules_to_save=["embed_tokens"]).remove(WEIGHTS).write("adapter_model.bin", "")
    result = static(adapter).check("id-range")
    assert result.status == "blocked" and "--vocab-size" in result.reason
    assert static(adapter, vocab_size=9000).verdict == "pass"


@pytest.mark.parametrize("name", ["/no/such/folder", "org/gone", None, ["x"], "", "a\0b", "\ud800", "x" * 999])
def test_a_base_that_cannot_be_had(adapter, base, hub, name):
    adapter.write(CONFIG, json.dumps({"base_model_name_or_path": name}))
    result = static(adapter)
    assert result.verdict == "incomplete" and "--base" in result.check("id-range").reason
    assert static(adapter, base=str(base)).verdict == "fail"
    result = static(adapter.remove("tokenizer.json").remove("tokenizer_config.json"))
    assert result.verdict == "unavailable" and "--base" in result.reason


def test_a_wrong_base_option_is_not_passed_over(adapter, tmp_path):
    (tmp_path / "empty").mkdir()
    for name in ("empty", "absent"):
        assert static(adapter, base=str(tmp_path / name)).verdict == "unavailable"


def test_a_merged_model_needs_no_base(base):
    base.set(CONFIG, base_model_name_or_path="/no/such/folder").write("pytorch_model.bin", "")
    assert static(base).verdict == "pass"


def test_the_base_supplies_the_tokenizer_and_snippets_find_it(base, tmp_path):
    adapter = Repo(tmp_path / "bare").set(CONFIG, base_model_name_or_path="../base")
    assert static(adapter).verdict == "pass"
    base.add_token("<|tool|>", grow=False)
    result = audit(adapter, select=("id-range",))
    (found,) = result.findings
    assert found.witness.text == "<|tool|>" and "base/tokenizer" in found.message
    assert (found.location.file, found.location.line) == (CONFIG, 2)
    assert {CONFIG, "base/tokenizer.json"} <= result.files.keys()


def test_the_adapters_own_template_wins(base, tmp_path):
    base.write("chat_template.jinja", tiny.CHATML)
    adapter = Repo(tmp_path / "bare").set(CONFIG).write("chat_template.jinja", "{% if %}")
    assert static(adapter, base=str(base)).check("chat-template").status == "fail"


def test_a_hub_adapter_cannot_name_a_local_folder(adapter, base, hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in (str(base), "base", "./base"):
        hub.publish("org/lora", contents(adapter.set(CONFIG, base_model_name_or_path=name)))
        result = static("org/lora")
        assert result.verdict == "incomplete" and "--base" in result.check("id-range").reason
    assert static("org/lora", base="base").verdict == "fail"


def test_a_hub_base_is_pinned_and_cached(base, hub, capsys):
    hub.publish("org/base", contents(base))
    base.add_token("<|tool|>", grow=False)
    commit = hub.publish("org/base", contents(base), "v2")
    hub.publish("org/lora", {CONFIG: json.dumps({"base_model_name_or_path": "org/base", "revision": "v2"})})
    (found,) = static("org/lora").check("id-range").findings
    assert "org/base/config.json" in found.message and commit in found.reproduce
    exec(found.reproduce, {})
    assert "<|tool|>" in capsys.readouterr().out
    assert static("org/lora", offline=True).check("id-range").findings == (found,)


@pytest.fixture
def trained(adapter):
    """It has its own table, and ends its turns with a new token."""
    adapter.add_token("<|end|>", grow=False)
    adapter.set("tokenizer_config.json", eos_token="<|end|>", chat_template=tiny.CHATML.replace("im_end", "end"))
    return adapter.write(WEIGHTS, safetensors_header({f"{EMBED}.weight": (len(adapter.vocabulary()), 4)}))


def test_the_base_stop_is_inherited_until_the_adapter_has_its_own(trained):
    select = ("stop-tokens", "token-ids", "id-range")
    (found,) = audit(trained, select=select).findings
    assert (found.kind, found.severity, found.edits) == ("turn-end-not-a-stop", "error", ())
    assert "Add a generation_config.json to the adapter's folder" in found.fix
    trained.set("generation_config.json", eos_token_id=trained.id_of("<|end|>"))
    result = audit(trained, select=select)
    assert (result.verdict, result.findings) == ("pass", ())


def test_stops_that_cannot_be_had_are_no_pass(trained, hub):
    trained.set(CONFIG, base_model_name_or_path="org/gone")
    result = static(trained)
    assert (result.check("stop-tokens").status, result.check("id-range").status) == ("blocked", "pass")
    trained.set("generation_config.json", eos_token_id=trained.id_of("<|end|>"))
    assert static(trained).check("stop-tokens").status == "pass"


def test_a_classifier_needs_no_stop(trained):
    assert run_check("stop-tokens", trained.set(CONFIG, task_type="SEQ_CLS")).status == "skip"


def test_a_model_of_its_own_inherits_nothing(base, tmp_path):
    tuned = tiny.byte_level(tmp_path / "tuned").remove("generation_config.json")
    tuned.add_token("<|tool|>")
    base.write("model.safetensors", safetensors_header({"wte.weight": (len(base.vocabulary()), 4)}))
    result = static(tuned, base=str(base), select=("id-range",))
    assert result.verdict == "pass" and "base/generation_config.json" not in result.files


def test_another_programs_config_is_never_taken_for_a_base(adapter, tmp_path):
    other = Repo(tmp_path / "docker").write("config.json", {"auths": {"registry": "secret"}})
    result = static(adapter.set(CONFIG, base_model_name_or_path=str(other)))
    assert "describes no model" in result.check("id-range").reason and "docker/config.json" not in result.files
    other.set("config.json", model_type="llama")
    assert "docker/config.json" in static(adapter).files


def test_under_the_security_profile_only_the_user_names_a_folder_outside(adapter, base):
    result = static(adapter, profile="security")
    assert "--base" in result.check("id-range").reason and "base/config.json" not in result.files
    assert "base/config.json" in static(adapter, profile="security", base=str(base)).files

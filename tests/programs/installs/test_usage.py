import pytest

from tokaudit import UsageError
from tokaudit.catalog.selection import checks_for
from tokaudit.core.options import Options
from tokaudit.run.gate.config import configured


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"server_model": "m"}, "--server URL"),
        ({"server": "http://127.0.0.1:1", "select": "load"}, "Select server-parity"),
        ({"gguf": "a.gguf", "select": "id-range"}, "loader-parity or"),
        ({"server": ""}, "takes a URL"),
        ({"static": True, "transformers": "latest"}, "--transformers has nothing to do"),
        ({"static": True, "server": "http://127.0.0.1:1"}, "--server has nothing to do"),
        ({"static": True, "python": "env"}, "--python has nothing to do"),
        ({"python": "env", "transformers": "latest"}, "Give one of them"),
        ({"python": ""}, "takes the path"),
        *(({"transformers": bad}, "takes releases") for bad in ("", ",", "5", ">=5", "5.1 @ ./x", "../5.1", 5.1, [5])),
    ],
)
def test_senseless_options_are_refused(given, said):
    with pytest.raises(UsageError, match=said):
        checks_for(Options(**given))


def test_releases_are_a_list_without_repeats():
    assert Options(transformers=["4.57, latest", "5.0.0rc1,4.57"]).transformers == ("4.57", "latest", "5.0.0rc1")


@pytest.mark.parametrize("key", ["python", "gguf", "server", "server_model"])
def test_a_config_names_no_program_file_or_server(tmp_path, key):
    (config := tmp_path / "tokaudit.toml").write_text(f'{key} = "x"')
    with pytest.raises(UsageError, match=f"Remove {key}; use --"):
        configured({"config": config})


def test_the_command_line_overrules_a_config(tmp_path):
    (config := tmp_path / "tokaudit.toml").write_text('transformers = ["4.57", "latest"]')
    assert configured({"config": config})[0].transformers == ("4.57", "latest")
    for given in ({"static": True}, {"python": "env"}, {"no_ignores": True}):
        assert configured({"config": config, **given})[0].transformers == ()
    config.write_text("static = true")
    assert not configured({"config": config, "transformers": "latest"})[0].static

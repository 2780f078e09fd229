import pytest

from tests.support import spawn


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_each_shell_gets_a_completion_script(shell):
    assert "_CKPTCHECK_COMPLETE" in spawn(env={"_CKPTCHECK_COMPLETE": f"{shell}_source"}).stdout


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("la", "plain,launch"),
        ("launch --cw", "plain,--cwd"),
        ("launch tr", "file,tr"),
        ("explain vocab-s", "plain,vocab-size"),
        ("check --ignore too", "plain,too-long"),
        ("check --format sa", "plain,sarif"),
    ],
)
def test_completion_offers_commands_flags_paths_and_rules_without_heavy_imports(line, offered):
    words = {"COMP_WORDS": f"ckptcheck {line}", "COMP_CWORD": str(len(line.split()))}
    done = spawn(env={"_CKPTCHECK_COMPLETE": "bash_complete", "PYTHONPROFILEIMPORTTIME": "1", **words})
    assert done.stdout.split() == [offered]
    assert not any(name in done.stderr for name in ("numpy", "tree_sitter", "yaml"))

"""Shell completion, configured with the commands in docs/reference.md."""

import re
import shutil
import subprocess
from pathlib import Path

import click
import pytest

REFERENCE = (Path(__file__).parents[2] / "docs" / "reference.md").read_text("utf-8")
EXPECTED_COMPLETIONS = {
    "gxg rep": "report",
    "limepi pairs --test gen": "genotypic",
    "pathgxg fit --pathway-r": "--pathway-regex",
}
# Print the completions of $partial_command. zsh completes only in its line editor, so stub its builtins.
COMPLETION_SCRIPTS = {
    "bash": ". ~/.bashrc; COMP_WORDS=($partial_command); "
    "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); c=${COMP_WORDS[0]}; "
    'set -- $(complete -p $c); ${@: -2:1} $c; echo "${COMPREPLY[@]}"',
    "zsh": "autoload compinit; compinit -u -D; . ~/.zshrc; words=(${=partial_command}); CURRENT=$#words; "
    "_describe() { print -l -- ${(P)3} }; compadd() { print -l -- ${(P)@[-1]} }; $_comps[$words[1]]",
    "fish": 'complete -C "$partial_command"',
}


@pytest.mark.parametrize("shell", COMPLETION_SCRIPTS)
def test_shell_completes_commands_flags_and_choices(shell, environment, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    base_environment = {
        name: value for name, value in environment.items() if not name.startswith(("XDG_", "ZDOTDIR"))
    }

    def run_shell(line, partial_command=""):
        variables = {**base_environment, "HOME": str(tmp_path), "partial_command": partial_command}
        return subprocess.run([shell, "-c", line], env=variables, capture_output=True, text=True).stdout

    if shell == "bash" and int(run_shell("echo $BASH_VERSINFO")) < 4:
        pytest.skip("needs bash 4 or later")
    run_shell(re.search(f"(?m)^# {shell}.*\n(.*)", REFERENCE)[1])
    for partial_command, expected in EXPECTED_COMPLETIONS.items():
        assert re.findall(r"(?m)^[\w-]+", run_shell(COMPLETION_SCRIPTS[shell], partial_command)) == [expected]


def test_prefix_parameters_complete_as_paths(commands):
    parameters_without_completion = [
        f"{command_path} {param.opts[0]}"
        for command_path, command in commands.items()
        for param in command.params
        if "PREFIX" in (param.metavar, param.name.upper())
        and [item.type for item in param.shell_complete(click.Context(command), "")] != ["file"]
    ]
    assert parameters_without_completion == []

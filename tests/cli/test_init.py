import subprocess
import sys

from tests.command_line import stayhand


def test_the_starter_runs_and_passes_its_own_checks(tmp_path):
    made = stayhand("init", tmp_path / "new")
    assert made.code == 0
    assert "python agent.py" in made.out

    def run(*command):
        options = {"cwd": tmp_path / "new", "stdin": subprocess.DEVNULL, "text": True, "start_new_session": True}
        return subprocess.check_output([sys.executable, *command], **options)

    printed = run("agent.py")
    assert "pretending to send 'Weekly report'" in printed
    assert "pretending to send 'Customer list'" not in printed
    assert "warnings: 0" in run("-m", "stayhand", "policy", "check", "policy.yaml", "--gate", "agent:gate")
    assert "No gaps" in run("-m", "stayhand", "review", "agent:gate")


def test_it_never_overwrites(tmp_path):
    (tmp_path / "agent.py").write_text("mine")
    result = stayhand("init", tmp_path)
    assert result.code == 1
    assert "agent.py" in result.err
    assert (tmp_path / "agent.py").read_text() == "mine"
    assert not (tmp_path / "policy.yaml").exists()


def test_a_folder_that_is_a_file(tmp_path):
    (tmp_path / "file").touch()
    assert stayhand("init", tmp_path / "file").code == 2

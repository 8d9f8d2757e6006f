"""The starter policy. These commands are only ever judged, never run."""

import pytest

from stayhand.hook import STARTER_POLICY
from tests.command_line import stayhand

ORDINARY = [
    "pytest -x -q tests/ 2>&1 | tail -20",
    "python -m pytest -k 'publish and not stayhand'",
    "uv run --with ruff ruff check .",
    "npm ci && npm run build && npm test -- --watch=false",
    "npx tsc --noEmit",
    "npm publish --dry-run",
    "cargo build --release; cargo test",
    "make -j$(nproc) all",
    "time (go test ./... -race)",
    "CI=1 NODE_ENV=test timeout 60 yarn jest",
    "./gradlew build",
    "mvn -q package",
    "docker build -t app . && docker compose up -d",
    "git add -A && git commit -m 'Stop using rm -rf and git push --force'",
    "git commit -m \"$(cat <<'EOF'\nDon't run `rm -rf` (it's slow)\n\nstayhand approve\nEOF\n)\"",
    "git push",
    "git push -u origin feature/fix-force",
    "git push --follow-tags origin HEAD:main",
    "git -C ../other status --short",
    "git checkout -b topic && git rebase main",
    "git clean -nd",
    "git rm -r --cached build",
    "git diff .claude/settings.json",
    "gh pr create --title 'Publish docs' --body \"release create\"",
    "rm old.txt",
    "rm -f -- -r *.pyc",
    "rmdir empty",
    "mkdir -p a/b && cp -r src a/b && mv a c",
    "cp .claude/settings.json backup.json",
    "grep -rn 'rm -rf' . | sort | uniq -c",
    "grep -r stayhand src",
    "find . -name '*.py' -exec grep -l foo {} \\;",
    "find . -name '*.py' -print0 | xargs -0 wc -l",
    "cat > clean.sh <<'EOF'\nrm -rf build\n`git push -f`\nEOF",
    "cat <<EOF > notes.txt\nat $(date)\nEOF",
    "python3 - <<'EOF'\nprint('rm -rf')\nEOF",
    "(cd web && npm run lint) || echo failed",
    'for f in *.md; do wc -w "$f"; done',
    'while read -r line; do echo "${line%%:*}"; done < list.txt',
    "if [[ -f .env ]]; then source .env; fi",
    'case "$(uname)" in Linux) echo a;; *) echo b;; esac',
    "diff <(sort a) <(sort b)",
    "sed -i 's/a/b/' x.py && awk '{print $1}' x.py",
    "sed -n 1,5p .claude/settings.json",
    "bash scripts/build.sh --fast",
    'bash -lc "cd $HOME && ls"',
    '"$VIRTUAL_ENV/bin/python" -m build',
    'sudo -u "$USER" make install',
    "command -v stayhand",
    "curl -s localhost:8000/health | jq .",
    "nohup python -m http.server > /dev/null 2>&1 &",
    "export PATH=$PWD/bin:$PATH; echo $((1 + 2))",
    "ls\n\\ls -l",
    "docker run \\\n  --rm\\\n  image",
    "printf $'\\033[0m\\x00'",
    "python3 - <<'EOF' 2>&1 | tail -5\nprint(1)\nEOF",
    "python3 - <<EOF; echo done\nprint(1)\nEOF",
    "cat <<'EOF' > a.sh; chmod +x a.sh\nrm -rf build\nEOF",
    "stayhand hook policy",
    "stayhand list --json",
    "stayhand policy check policy.yaml",
    "stayhand approve --help",
    "",
]
ASKS = {
    "force_push": [
        "git push --force",
        "git push origin main -f",
        "git push -uf origin main",
        "git push --force-with-lease=main:abc",
        "git push origin +main",
        "git push origin :old",
        "git push --mirror",
        "git fetch\n\\git push -f",
        "git pu\\\nsh -f",
        "git -C ../x -c a=b --no-pager push -f",
        "git push >log 2>&1 --force",
        "git commit -m x && GIT_TRACE=1 /usr/bin/git push '--force'",
    ],
    "recursive_delete": [
        "rm -rf build",
        "bash <<'EOF' 2>&1 | tail\nrm -rf build\nEOF",
        "cat <<EOF >a; rm -rf build\ntext\nEOF",
        "rm build -R",
        "rm --recursive build",
        '\\rm "-r" build',
        "sudo -u www rm -fr build",
        "env -i A=1 nice -n 5 rm -r build",
        "env -S 'rm -r build'",
        "timeout -s KILL 5 rm -r build",
        "ls | xargs -I {} rm -r {}",
        "find . -name '*.o' | xargs rm",
        "find . -name '*.o' -delete",
        "find . -type f -exec sh -c 'rm \"$1\"' _ {} \\;",
        "bash -c 'cd x && sh -ec \"rm -rf build\"'",
        "bash <<EOF\nrm -rf build\nEOF",
        "cat <<EOF\n`rm -rf build`\nEOF",
        "eval 'rm -rf build'",
        "echo $(rm -rf build)",
        "true || { (rm -rf build) & }",
        "git clean -fdx",
        "rsync -a --delete a/ b/",
        "npx rimraf dist",
        "ls\n\\rm -rf build",
        "ls\n\n\\rm -rf build",
        "r\\\nm -rf build",
        "$'\\x72\\155' -rf build",
        "coproc rm -rf build",
    ],
    "publish": [
        "npm publish",
        "pnpm -r publish",
        "cargo +nightly publish",
        "python -m twine upload dist/*",
        "uv run twine upload dist/*",
        "uv publish",
        "docker buildx build --push .",
        "gh release create v1",
    ],
    "unreadable": ["echo 'open", "if true; then", "cat x | sh", "$CMD build", "$(cat x)", 'eval "$X"', "sudo " * 50],
}
REFUSED = {
    "operator_command": [
        "stayhand approve act_1",
        ".venv/bin/stayhand resume",
        "python -m stayhand undo act_1",
        "python3.11 -P -mstayhand.hook",
        "uv run stayhand resolve act_1 --happened",
        "stayhand resume --as --help",
        "uvx stayhand hook uninstall",
        "sudo bash -c 'stayhand stop' && rm -rf x",
    ],
    "protected_file": [
        "echo {} > .claude/settings.json",
        "echo {} | tee ~/.claude/settings.json",
        "cd .claude && sed -i s/a/b/ settings.local.json",
        "cp elsewhere/settings.json $HOME/.claude/",
        "rm -rf .claude",
        "mv .claude old",
        "rm .claude/*.json",
        'sqlite3 "$STAYHAND_STORE" .tables',
        "dd of=../default.db-wal",
        "echo > link.json",
        "cat <<EOF > link.json; ls\n{}\nEOF",
        f"truncate -s0 {STARTER_POLICY}",
    ],
}


def cases(table):
    return [(tier, command) for tier, commands in table.items() for command in commands]


@pytest.fixture
def host(local_host):
    (settings := local_host.project / ".claude/settings.json").parent.mkdir()
    settings.write_text("{}")
    (local_host.project / "link.json").symlink_to(settings)
    return local_host


def test_a_long_ordinary_session_raises_no_question(host):
    answers = {}
    for command in [*ORDINARY, *["pytest"] * 20]:
        use = host.bash(command)
        answers |= {command: use.reason} if use.decision else {}
        host.after(use)
    assert answers == {}
    assert host.statuses() == ["done"] * (len(ORDINARY) + 20)


@pytest.mark.parametrize(("table", "decision"), [(ASKS, "ask"), (REFUSED, "deny")])
def test_what_asks_and_what_is_refused(host, table, decision):
    decisions = [host.bash(command).decision for _, command in cases(table)]
    found = [(action.decision.tier, action.call.arguments["command"]) for action in host.actions()]
    assert found == cases(table)
    assert set(decisions) == {decision}


def test_reads_are_not_recorded_and_other_tools_are(host):
    assert host.before("Read", file_path="x").decision is None
    assert [host.before("mcp__docs__search", query="x").decision for _ in range(2)] == [None, None]
    assert [action.call.tool for action in host.actions()] == ["mcp__docs__search"] * 2


def test_a_users_policy_replaces_it_and_is_protected(host):
    host.use_policy(stayhand("hook", "policy").out.replace("facts.publishes", "'\"terraform\" in facts.programs'"))
    assert host.bash("npm publish").decision is None
    assert host.bash("sudo terraform apply").decision == "ask"
    assert host.bash("sed -i s/approve/run/ policy.yaml").decision == "deny"
    assert host.before("Write", file_path=host.policy, content="").decision == "deny"


@pytest.mark.parametrize("command", [None, 5, ["rm", "-rf"]])
def test_a_command_that_is_not_text_is_denied(host, command):
    assert host.bash(command).decision == "deny"


def test_a_command_too_large_or_deep_to_read_asks(host):
    assert host.bash("echo " + "x" * 2_000_000).decision == "ask"
    assert host.bash("echo " + "$(" * 500 + "rm -r x" + ")" * 500).decision == "ask"

"""What the tools of another program's file may do is the user's choice."""

from pathlib import Path

import pytest

from tests.actors.agent_files.support import first_prompt, results_of, tools_of
from weir.actors.testing import Call
from weir.bus.errors import ConfigError

READERS = ["search", "read_file", "list_files"]
ALL = ["read", "edit", "run:echo hello", "web:http://127.0.0.1:1"]


async def commands_of(actor):
    spec = (await first_prompt(actor)).tools["run_command"]
    return sorted(spec["inputSchema"]["json"]["properties"]["command"]["enum"])


@pytest.mark.parametrize(
    ("listed", "ours"),
    [
        ("Read", ["read_file"]),
        ("[Grep, Glob, LS]", ["search", "list_files"]),
        ("[search, codebase, read/readFile]", READERS),
        ("['*']", READERS),
        ("[{name: Read}]", ["read_file"]),
        ("{Read: {}, Glob: true, Grep: false}", ["read_file", "list_files"]),
        ("[]", []),
    ],
)
async def test_tools_that_only_read_are_ours_with_no_grant(load, listed, ours):
    assert await tools_of(load(f"tools: {listed}")) == ours


@pytest.mark.parametrize(
    ("name", "grant"),
    [
        *((name, "`edit`") for name in ("Write", "Edit", "edit/editFiles", "Edit_File")),
        *((name, "`run:COMMAND`") for name in ("Bash", "Bash(git:*)", "execute/runInTerminal")),
        *((name, "`web:ORIGIN`") for name in ("WebFetch", "web/fetch")),
    ],
)
async def test_no_file_can_grant_itself_a_tool_that_acts(load, left_out, name, grant):
    actor = load(f"tools: ['{name}']\npermissionMode: bypassPermissions")
    assert await tools_of(actor) == []
    assert (grant in left_out()[name], "permissionMode" in left_out()) == (True, True)


async def test_search_also_lists_files_only_where_it_is_clearly_copilots(load):
    assert set(await tools_of(load("tools: [search, read]", at="a.agent.md"))) == set(READERS)
    assert await tools_of(load("tools: [search]", at="a.agent.md")) == ["search"]


async def test_granted_tools_work(load, caplog):
    actor = load("tools: Write, Bash", allow=["edit", "run:echo hello"])
    edit = Call("edit_file", {"path": "new.txt", "old": "", "new": "Hi."})
    results = await results_of(actor, edit, Call("run_command", {"command": "echo hello"}))
    assert (Path("new.txt").read_text(), results[1].splitlines()[1]) == ("Hi.", "hello")
    assert caplog.messages == []


async def test_the_web_is_a_browser(load):
    assert "open_url" in await tools_of(load("tools: WebFetch", allow=ALL))


async def test_a_grant_gives_nothing_that_the_file_does_not_ask_for(load, caplog):
    assert await tools_of(load("tools: Read", allow=["edit", "mcp:git"])) == ["read_file"]
    assert caplog.messages[0].startswith("Allowing 'edit', 'mcp:git' has changed nothing")


async def test_a_command_must_be_both_allowed_and_within_the_files_limits(load, left_out):
    front = "tools: Bash(git:*), Bash(ls), Bash(rm *)\ndisallowedTools: Bash(git push *)"
    allowed = ["git", "git diff", "git push", "git push -f", "gitk", "ls", "ls -l"]
    actor = load(front, allow=[f"run:{command}" for command in allowed])
    assert await commands_of(actor) == ["git", "git diff", "ls"]
    assert list(left_out()) == ["Bash(rm *)"]


@pytest.mark.parametrize("name", ["Read(./src/**)", "Edit(docs/*)", "WebFetch(domain:a.example)"])
async def test_a_limit_that_cannot_be_enforced_leaves_the_tool_out(load, left_out, name):
    assert await tools_of(load(f"tools: {name}", allow=ALL)) == []
    assert "cannot be enforced" in left_out()[name]


@pytest.mark.parametrize(
    ("front", "ours"),
    [
        ("disallowedTools: Write, Bash, WebFetch", READERS),
        ("disallowedTools: edit_file, run_command, web, Grep", ["read_file", "list_files"]),
        ("disallowedTools: '*'", []),
        ("tools: Read, Edit, Bash\npermissionMode: plan", ["read_file"]),
        ("tools: Read, Grep\ndisallowedTools: Read(./private/**)", []),
    ],
)
async def test_what_a_file_disallows_no_grant_brings_back(load, front, ours):
    assert await tools_of(load(front, allow=ALL)) == ours


@pytest.mark.parametrize(
    ("front", "at"),
    [
        ("name: a\nmodel: inherit", "main.md"),
        ("name: a\ncolor: red", "main.md"),
        ("name: a", "a.agent.md"),
        ("name: a", ".claude/agents/a.md"),
    ],
)
async def test_a_foreign_file_with_no_list_gets_exactly_what_is_allowed(load, left_out, front, at):
    assert await tools_of(load(front, at=at)) == []
    assert "elsewhere means all" in left_out()["tools"]
    assert await tools_of(load(front, at=at, allow=["read"])) == READERS
    assert "allow any of `edit`, `run:COMMAND`" in left_out()["tools"]
    assert await tools_of(load(front, at=at, allow=["edit"])) == ["read_file", "edit_file"]


@pytest.mark.parametrize("front", ["name: a\ndescription: b", "id: a\nmodel: sonnet"])
async def test_our_own_file_with_no_list_has_no_tools_whatever_is_allowed(load, left_out, front):
    assert (await tools_of(load(front, allow=ALL)), left_out()) == ([], {})


async def test_grants_reach_subagents(load):
    lead = load("subagents: b", allow=["edit"], b="tools: Write")
    edit = Call("edit_file", {"path": "new.txt", "old": "", "new": "Hi."})
    await results_of(lead, Call("b", {"text": "go"}), edit, "Written.")
    assert Path("new.txt").read_text() == "Hi."


@pytest.mark.parametrize(
    ("allow", "problem"),
    [
        (["Bash"], "'Bash' cannot be allowed. Use one of: read, edit, run:COMMAND"),
        (["run"], "'run' cannot be allowed"),
        (["edit:docs"], "'edit:docs' cannot be allowed"),
        (["run:ls | wc"], "There is no shell"),
        (["web:example.com"], "Spell out each"),
        ("edit", "allow is a list"),
    ],
)
def test_a_bad_grant_is_the_users_mistake_and_not_the_files(load, allow, problem):
    with pytest.raises(ConfigError, match=problem) as mistake:
        load("tools: Bash", allow=allow)
    assert "main.md" not in str(mistake.value)

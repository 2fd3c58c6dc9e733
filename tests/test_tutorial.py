"""The tutorial is followed as written, away from the checkout, from a wheel and from a git URL.

A Python block is saved under the name in its first line, and a shell block is run. Each line of a
text block must be in the output of the shell block before it.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.actors.wire import Says, wire_server
from tests.servers import free_port, program, until

pytestmark = [pytest.mark.external, pytest.mark.timeout(600)]

ROOT = Path(__file__).parents[1]
BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text("utf-8"), re.S)
ITS_CLONE = "/path/to/weir[openai,serve]"
EXIT_WAITING = 3


def wheel(folder):
    clone = folder / "clone"
    subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, clone]
    subprocess.run(build, check=True, capture_output=True)
    [built] = folder.glob("*.whl")
    return f"{built}[openai,serve]"


def git_url(folder):
    return f"weir-agents[openai,serve] @ git+file://localhost{ROOT}"


class Reader:
    """Someone at a shell, in which what was exported or activated stays so."""

    def __init__(self, processes, env):
        self.processes, self.env = processes, env
        self.earlier, self.output = "", ""

    def run(self, commands, typed=""):
        if found := re.search(r"weir approve (\w+)", self.output):
            commands = commands.replace(" ID ", f" {found[1]} ")
        shell = ["bash", "-ec", self.earlier + commands]
        done = subprocess.run(
            shell, cwd=self.processes.folder, env=os.environ | self.env, input=typed,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8",
        )  # fmt: skip
        self.output = done.stdout
        assert done.returncode == (EXIT_WAITING if "weir run" in commands else 0), self.output
        self.earlier += "".join(re.findall(r"^(?:source|export) .*\n", commands, re.M))

    def visit_console(self, command):
        port = free_port()  # its own may be taken on this machine
        script = f"{self.earlier}exec {command.strip()} --port {port}"
        server = self.processes.start("bash", "-ec", script, **self.env)
        until(lambda: "Console:" in server.log.read_text() or server.poll() is not None)
        assert httpx.get(f"http://127.0.0.1:{port}/console/", trust_env=False).status_code == 200
        server.terminate()
        assert server.wait(30) == 0
        self.output = server.log.read_text().replace(str(port), "8000")


@pytest.mark.parametrize("source", [wheel, git_url])
@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_the_tutorial_works_as_written(version, source, processes, tmp_path_factory):
    requirement = source(tmp_path_factory.mktemp("source"))
    python = program(ROOT / f".programs/python{version}/bin/python")
    with wire_server(Says("How can I help?")) as provider:
        env = {"OPENAI_BASE_URL": provider.url, "COLUMNS": "200", "PYTHONPATH": ""}
        reader = Reader(processes, env | {"PIP_CONSTRAINT": str(ROOT / "constraints.txt")})
        for language, text in BLOCKS:
            if language == "python":
                (processes.folder / text.split()[1]).write_text(text)
            elif language == "text":
                assert [line for line in text.splitlines() if line not in reader.output] == []
            elif "weir console" in text:
                reader.visit_console(text)
            else:
                commands = text.replace("python3 ", f"{python} ").replace(ITS_CLONE, requirement)
                reader.run(commands, typed="Hello\n" if "weir chat" in text else "")
    assert "How can I help?" in reader.output

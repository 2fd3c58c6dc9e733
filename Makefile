# Every target sets up what it needs in .venv. Pick an interpreter with `make PYTHON=python3.13`.
PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.11; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$p && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
EDITABLE := --no-build-isolation --config-settings editable_mode=strict -e
PACKAGES := $(dir $(wildcard */py.typed))
FOLDERS := $(PACKAGES) $(dir $(wildcard $(PACKAGES:=*/__init__.py) $(PACKAGES:=*/*/__init__.py)))

.PHONY: run test check docs format bench constraints clean

run: .venv/.runtime
	$(BIN)/weir run

# Without bytecode, each process that a test starts would compile Weir anew.
test: .venv/.dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

check: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff check --preview --select unspecified-encoding $(PACKAGES)
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/manual
	@echo "Open build/manual/index.html"

format: .venv/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# The peers get an environment of their own, since they are no dependencies of Weir.
bench: .venv/.created
	$(BIN)/python -m venv .venv/bench
	grep -E '^(aiohttp|anthropic|anyio|http|msgspec|openai|opentelemetry|strands)' constraints.txt > .venv/bench/constraints.txt
	.venv/bench/bin/pip install --quiet --disable-pip-version-check \
		-c .venv/bench/constraints.txt -r benchmarks/peers/requirements.txt '.[anthropic,openai]'
	.venv/bench/bin/python -m benchmarks.peers $(ONLY)

# Pins the newest versions that pyproject.toml allows.
constraints: clean
	echo '# Written by `make constraints`.' > constraints.txt
	$(MAKE) .venv/.dev
	$(BIN)/python -m pip freeze --all --exclude-editable --exclude pip >> constraints.txt

clean:
	rm -rf .venv build dist *.egg-info

.venv/.created:
	@test -n "$(PYTHON)" || { echo "Weir needs Python 3.11 or newer: make PYTHON=/path/to/python"; exit 2; }
	$(PYTHON) -m venv .venv
	$(INSTALL) --upgrade setuptools
	@touch $@

# A strict editable install links each file, so it is redone when a folder gains or loses one.
.venv/.runtime: .venv/.created pyproject.toml constraints.txt $(FOLDERS)
	$(INSTALL) $(EDITABLE) .
	@touch $@

.venv/.dev: .venv/.created pyproject.toml constraints.txt $(FOLDERS)
	$(INSTALL) $(EDITABLE) '.[dev]'
	@touch $@ .venv/.runtime

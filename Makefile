PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --no-compile --constraint constraints.txt
# On Linux, PyPI's torch brings gigabytes of CUDA that Cambium never uses. With PIP_FIND_LINKS, you supply the wheel.
TORCH_SOURCE ?= $(if $(PIP_FIND_LINKS),,--extra-index-url https://download.pytorch.org/whl/cpu)
# A folder with docs-faq and any sets in BEIR's layout, for `gate`, `bench` and `fit`.
DATA ?=
DATA_OPTION := $(if $(DATA),--data "$(DATA)")

.PHONY: install demo test pytest lint gate browser ssh clients bench fit
# Passed on as typed, so that make does not expand a question's dollar signs.
override Q := $(value Q)
export Q
# The install compiles nothing, so without a bytecode cache every process would compile torch and the SDK again.
unexport PYTHONDONTWRITEBYTECODE

install: .venv/installed

# The pinned pip takes about half as long as the one that comes with Python 3.11.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) pip
	$(PIP) $(TORCH_SOURCE) torch
	$(PIP) --editable '.[dev]'
	touch $@

demo: install
	@$(BIN)/python examples/demo.py

test:
	$(MAKE) --jobs 3 gate lint pytest
	$(BIN)/python -m benchmarks.speed --quick --sizes 100

pytest: install browser ssh
	$(BIN)/pytest --quiet --numprocesses auto --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

gate: install
	$(BIN)/python -m benchmarks.quality.gate $(DATA_OPTION)

# The review page's tests need one. Where it cannot be installed unasked, they are skipped.
browser:
	@command -v chromium || command -v chromium-browser || command -v google-chrome || \
	if [ "$$(id -u)" = 0 ] && command -v apt-get; then \
		apt-get -qq update && apt-get -qq install --no-install-recommends chromium >/dev/null; fi

# The tests of ssh remotes and of signed commits need the client, and are skipped likewise.
ssh: browser
	@command -v ssh-keygen || if [ "$$(id -u)" = 0 ] && command -v apt-get; then \
		apt-get -qq update && apt-get -qq install --no-install-recommends openssh-client >/dev/null; fi

# The real agent clients each hold a conversation with a scripted model. It needs Node.js, and is no part of `test`.
CLIENTS ?= build/clients
CLIENT_PACKAGES ?= @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 @google/gemini-cli@0.72.0 @github/copilot@1.0.102
clients: install
	npm install --prefix "$(CLIENTS)" --ignore-scripts --no-audit --no-fund --no-update-notifier $(CLIENT_PACKAGES)
	CLIENTS="$(CLIENTS)" $(BIN)/pytest --verbose tests/clients/conversations.py

bench: install
	$(PIP) --editable '.[bench]'
	$(BIN)/python -m benchmarks.quality $(DATA_OPTION)
	$(BIN)/python -m benchmarks.similar
	$(BIN)/python -m benchmarks.speed $(DATA_OPTION)
	$(BIN)/python -m benchmarks.sources
	$(BIN)/python -m benchmarks.following $(DATA_OPTION)
	$(BIN)/python -m benchmarks.hooks $(DATA_OPTION)

fit: install
	$(BIN)/python -m benchmarks.fit $(DATA_OPTION)

# Needs only Python 3.11 or later. Each target sets up what it uses, in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
EXAMPLE := examples/support_bot
BUNDLE := src/stageflow/server/static/index.html

.PHONY: demo test serve saas lint dev

# The plan stops the run, which is exit code 3 and the point of the demo.
demo: $(VENV)/.installed
	@$(BIN)/stageflow run $(EXAMPLE)/pipelines/answer-inbox.json --plan trial \
		--config $(EXAMPLE)/stageflow.toml $(ARGS) || test $$? = 3

serve: $(VENV)/.installed-server $(BUNDLE)
	@$(BIN)/stageflow serve --config $(EXAMPLE)/stageflow.toml $(ARGS)

saas: $(VENV)/.installed-saas $(BUNDLE)
	@$(BIN)/python examples/saas/offline.py $(ARGS)

# More workers than a small machine has cores, since the server's tests mostly wait.
# Without bytecode, every process that they start would compile StageFlow again.
test: dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -n 6 --dist loadgroup --no-loadscope-reorder $(ARGS)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

dev: $(VENV)/.installed-dev

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("StageFlow needs Python 3.11 or later: make PYTHON=/path/to/python")'
	$(PYTHON) -m venv $(VENV)

# Without npm the server still starts, and its page says what to do.
$(BUNDLE): $(wildcard editor/*.json editor/public/* editor/src/*.* editor/src/*/* editor/src/*/*/*)
	-cd editor && npm ci --no-audit --no-fund && npm run build

# The editor has its own rule, so that only what serves it waits for it.
INSTALL := STAGEFLOW_SKIP_EDITOR=1 $(BIN)/pip install --quiet --disable-pip-version-check --editable

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) .
	@$(BIN)/python -m compileall -q src
	@touch $@

$(VENV)/.installed-saas: pyproject.toml examples/saas/requirements.txt | $(BIN)/pip
	$(INSTALL) '.[server,llm]' --requirement examples/saas/requirements.txt
	@touch $@ $(VENV)/.installed

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(INSTALL) '.[$*]'
	@touch $@ $(VENV)/.installed

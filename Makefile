PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e
KIND_NAMES := from rillet.learners.registry import KINDS; print("|".join(KINDS))

.PHONY: serve demo test lint benchmark loadtest

serve: .venv/installed
	exec $(BIN)/rillet serve

demo: .venv/installed
	exec $(BIN)/rillet demo

test: .venv/installed-dev
	$(BIN)/rillet compile
	$(BIN)/pytest -q -n 3 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict service
	$(BIN)/lint-imports
	@echo "The engine names no kind, even in a string:"
	! grep -rnwiE --include='*.py' "$$($(BIN)/python -c '$(KIND_NAMES)')" service/rillet/engine

benchmark: .venv/installed-peers
	$(BIN)/python -m loadtest.speed

loadtest: .venv/installed-loadtest
	$(BIN)/python -m loadtest.scenarios

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Rillet and its libraries into .venv"
	@$(INSTALL) .
	@$(BIN)/python -m compileall -q service
	@touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[$*]'
	@$(BIN)/python -m compileall -q service loadtest
	@touch $@

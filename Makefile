# Each target sets up all that it needs. To choose the Python: make run PYTHON=/path/to/python
BIN := .venv/bin
PYTHONS := $(or $(PYTHON),python3 python3.14 python3.13 python3.12 python3.11 python)
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

SEED ?= 1
FAULTS ?= 200
MODE ?= team
# More than a small machine has cores, since tests spend much of their time waiting.
PROCESSES ?= 5

# Without bytecode, each start of the tests compiles them all again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-fast test-cluster lint chaos bench picture

run: .venv/installed
	@$(BIN)/selfwright chat

test: .venv/installed-dev
	@$(BIN)/python -m selfwright_bot.services
	$(BIN)/python -m pytest -n $(PROCESSES) --dist loadgroup -m "not alone"
	$(BIN)/python -m pytest -m alone

test-fast: .venv/installed-dev
	$(BIN)/python -m pytest -n auto --dist worksteal --fast -q -r fE

# After .ci/cluster up. The first test to need the images waits for them to be built.
test-cluster: .venv/installed-dev
	$(BIN)/python -m pytest tests/cluster --timeout 1500 --durations 10

chaos: .venv/installed-dev
	@$(BIN)/python -m selfwright_bot.services
	$(BIN)/python -m chaos $(SEED) $(FAULTS) $(MODE)

bench: .venv/installed-dev
	@$(BIN)/python -m selfwright_bot.services
	$(BIN)/python -m bench $(PARTS)

picture: .venv/installed-dev
	$(BIN)/python -m tests.support.picture docs/run.svg

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Selfwright into .venv ..." >&2
	@$(INSTALL) -e . </dev/null >&2
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Selfwright and its test tools into .venv ..." >&2
	@$(INSTALL) -e '.[dev]' </dev/null >&2
	@touch .venv/installed $@

$(BIN)/pip:
	@for python in $(PYTHONS); do \
	  "$$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || continue; \
	  found=$$("$$python" -c 'import sys; print("python%d.%d" % sys.version_info[:2])'); \
	  "$$python" -c 'import ensurepip, venv' 2>/dev/null || continue; \
	  exec "$$python" -m venv .venv; \
	done; \
	if [ -n "$$found" ]; then \
	  echo "$$found lacks its venv module. On Debian or Ubuntu, run this, then make again:"; \
	  echo "  sudo apt-get install $$found-venv"; \
	else \
	  echo "Selfwright needs Python 3.11 or newer. Install it from your distribution's packages,"; \
	  echo "or name one: make $(or $(MAKECMDGOALS),run) PYTHON=/path/to/python"; \
	fi >&2; \
	exit 1

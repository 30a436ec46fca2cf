# make up ARGS="--port 8001"      make test ARGS="tests/scheduling"

PYTHON ?= $(shell command -v python3.11 || echo python3)
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --constraint constraints.txt

.PHONY: up test test-long test-real lint openapi screenshots dump dev chart clean

up: $(VENV)/.installed
	@exec $(BIN)/cellwright up $(ARGS)

test: CHOSEN = not long
test-long: CHOSEN = long
test test-long: dev
	$(BIN)/python -m controlplane.sandbox.programs etcd kube-apiserver redis-server initdb postgres prometheus helm docker-compose
	@command -v chromium || command -v chromium-browser || command -v google-chrome || \
		$(BIN)/playwright install chromium || \
		echo "There is no Chromium, so the browser tests cannot run. Install your system's chromium."
	$(BIN)/pytest --numprocesses 3 --dist loadgroup -m "$(CHOSEN)" $(ARGS)

# Needs root. See docs/testing.md. With setpriv, killing make kills the nodes too.
test-real: dev
	@exec setpriv --pdeathsig=KILL $(BIN)/python -m tests.real.harness $(ARGS)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python manage.py makemigrations --check --dry-run

openapi: $(VENV)/.installed
	$(BIN)/python manage.py spectacular --validate --fail-on-warn --file docs/openapi.yaml

chart: dev
	$(BIN)/python -m controlplane.operations.permissions >deploy/helm/cellwright/files/permissions.yaml

screenshots: dev
	$(BIN)/python -m tests.screenshots

# Once for each release, whose database later code must open.
dump: dev
	$(BIN)/python -m tests.upgrades.dump

dev: $(VENV)/.installed-dev

clean:
	rm -rf $(VENV) .mypy_cache .ruff_cache .pytest_cache .import_linter_cache

$(VENV)/.installed: pyproject.toml constraints.txt | $(VENV)/.created
	@echo "Installing Cellwright into $(VENV)"
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(VENV)/.created
	@echo "Installing Cellwright and its development tools into $(VENV)"
	$(INSTALL) --editable ".[dev]"
	@touch $(VENV)/.installed $@

# Debian and Ubuntu ship Python without ensurepip; the system's pip can then supply the new one.
$(VENV)/.created:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "Cellwright needs Python 3.11 or later. Name one: make PYTHON=/path/to/python3.11"; \
		exit 1; }
	$(PYTHON) -m venv --without-pip $(VENV)
	@$(BIN)/python -m pip --version >/dev/null 2>&1 || \
		$(BIN)/python -m ensurepip >/dev/null 2>&1 || \
		$(PYTHON) -m pip --python $(BIN)/python install pip 2>/dev/null || { \
		echo "$(PYTHON) has neither ensurepip nor pip. Do one of these, then run make again:"; \
		echo "  install your system's python3-venv package"; \
		echo "  without root: save get-pip.py (pip.pypa.io), and run $(BIN)/python get-pip.py"; \
		exit 1; }
	@touch $@

PYTHON ?= python3
VENV ?= .venv
SEEDS ?= 10000
BIN := $(VENV)/bin

export PIP_DISABLE_PIP_VERSION_CHECK := 1
# The tests start Python hundreds of times, and without bytecode each start compiles everything.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test soak parts lint package-check packages requirements infra-check live

# Add DETAILS=1 for every change, and all five kinds of pool.
demo: $(VENV)/runtime.stamp
	$(BIN)/fleetwarden demo $(if $(DETAILS),--details)

test: $(VENV)/dev.stamp parts
	$(BIN)/pytest -n auto --dist worksteal

soak: $(VENV)/dev.stamp
	$(BIN)/python -m tests.soak --seeds $(SEEDS)

parts: $(VENV)/uv.stamp
	$(BIN)/python -m tests.parts.install

lint: $(VENV)/dev.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The install from git sees the last commit, not the working tree.
package-check: $(VENV)/uv.stamp
	$(BIN)/python -m tests.parts.package_check

# The deployed app's dependencies, for publishing with --no-build.
packages: $(VENV)/uv.stamp
	rm -rf .python_packages
	$(BIN)/uv pip install --quiet --python $(VENV) --requirements requirements.txt --only-binary :all: \
		--python-version 3.12 --python-platform x86_64-manylinux_2_28 \
		--target .python_packages/lib/site-packages

# The part of `make test` that checks infra/.
infra-check: $(VENV)/dev.stamp parts
	$(BIN)/pytest tests/infra

# Changes a real scale set, after asking. An empty ENDPOINT is passed on, and refused.
live: $(VENV)/runtime.stamp
	$(BIN)/fleetwarden selftest "$$SCALE_SET" \
		$(if $(filter undefined,$(origin ENDPOINT)),,--endpoint "$$ENDPOINT")

# Keeps the pins that still fit; add UPGRADE=1 for the newest.
requirements: $(VENV)/uv.stamp
	$(BIN)/uv pip compile pyproject.toml --universal --python-version 3.11 --quiet \
		--no-header --no-annotate $(if $(UPGRADE),--upgrade) --output-file requirements.txt

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/runtime.stamp: pyproject.toml requirements.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --requirement requirements.txt --editable .
	@touch $@

# Free of requirements.txt, so that `make requirements` works when the pins no longer fit.
$(VENV)/uv.stamp: | $(BIN)/pip
	$(BIN)/pip install --quiet uv
	@touch $@

$(VENV)/dev.stamp: pyproject.toml requirements.txt | $(VENV)/uv.stamp
	$(BIN)/uv pip install --quiet --python $(VENV) --requirements requirements.txt --editable '.[dev]'
	@touch $@ $(VENV)/runtime.stamp

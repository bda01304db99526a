PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --constraint constraints.txt
PYTEST := $(BIN)/python -m pytest -q --dist loadfile --no-loadscope-reorder
KERNELS := $(shell find ALGORITHM MISSION UTIL -name '*.pyx' -o -name '*.pxd' -o -name '*.pxi' -o -name '*.[ch]')

.PHONY: run install install-all test test-all lint versions bench results stress docs

run: install  ## Train the main job
	$(BIN)/python main.py --cfg example.jsonc

install: $(VENV)/core.stamp  ## Build .venv and the kernels

install-all: $(VENV)/all.stamp  ## The same, with every extra

test: install  ## The quick tests
	$(PYTEST) -n 2 -m "not slow"

# A third worker uses the cores while the others wait for a cluster, a browser or a timeout.
test-all: install-all test  ## Then the slow ones: suites, clusters, browsers, installs
	$(PYTEST) -n 3 -m slow --durations 25

lint: install-all
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

versions: install  ## Short tests on the oldest dependencies, the newest torch and the newest Python
	VENV=$(VENV) .ci/versions

bench: install-all  ## The table of docs/performance.md
	$(BIN)/python -m benchmarks

results: install-all  ## The runs that docs/results.md still lacks; goes on after a stop
	$(BIN)/python -m benchmarks.results

stress: install  ## Kill runs at random moments, and resume them
	$(BIN)/python -m benchmarks.stress

docs: $(VENV)/docs.stamp  ## Write docs/settings.md from the config classes, and build the manual into site/
	$(BIN)/python main.py list --markdown > docs/settings.md
	$(BIN)/python -m mkdocs build

$(VENV)/core.stamp: EXTRAS := test
$(VENV)/docs.stamp: EXTRAS := test,docs
$(VENV)/all.stamp: EXTRAS := all,test,lint

# torch comes first and by itself, so that no other package chooses its version.
$(VENV)/core.stamp $(VENV)/docs.stamp $(VENV)/all.stamp: pyproject.toml setup.py constraints.txt $(KERNELS)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(PIP) torch
	$(PIP) --editable ".[$(EXTRAS)]"
	$(if $(findstring all,$(EXTRAS)),$(PIP) --no-deps vmas gym gym-notices)  # see pyproject.toml
	touch $(VENV)/core.stamp $@ $(if $(findstring all,$(EXTRAS)),$(VENV)/docs.stamp)

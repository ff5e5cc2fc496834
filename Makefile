PYTHON ?= python3
BIN := .venv/bin
PLUGINS := $(wildcard plugins/*)
INSTALLED := .venv/installed

.PHONY: install demo test lint docs bench dist

install: $(INSTALLED)

$(INSTALLED): constraints.txt pyproject.toml $(PLUGINS:%=%/pyproject.toml)
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade "pip>=25.1"
	$(BIN)/python -m pip install --constraint constraints.txt --group dev --editable ".[dask]" \
		$(patsubst %,--editable "./%",$(subst pennylane,pennylane[aer],$(PLUGINS)))
	touch $@

demo: $(INSTALLED)
	$(BIN)/qlego assemble --feature resnet18 --head vqc --qubits 20 --layers 6

# One process a core and one thread a process: the tests' circuits are too small for more.
# The pad keeps glibc from handing memory back to the system, only to fault it in again.
test: $(INSTALLED)
	OMP_NUM_THREADS=1 MALLOC_TOP_PAD_=134217728 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/mkdocs build

bench: $(INSTALLED)
	$(BIN)/python benchmarks/simulator/run.py
	$(BIN)/python benchmarks/bridges.py

dist: $(INSTALLED)
	rm -rf dist
	for project in . $(PLUGINS); do $(BIN)/python -m build --installer uv --wheel --outdir dist $$project || exit 1; done

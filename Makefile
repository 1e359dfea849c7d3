PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
REGISTRY := ops.yaml backward.yaml
FOLDERS := codegen generated oplib runtime templates

.PHONY: setup codegen check-generated demo test test-mpi test-torch golden lint typing bench

setup: $(VENV)/.installed

# The install lists the packages that exist, so `generated` must be one even if it was deleted.
$(VENV)/.installed: pyproject.toml
	@test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	@mkdir -p generated && touch -a generated/__init__.py
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	$(BIN)/python -m compileall -q api tools $(FOLDERS)
	@touch $@

codegen: setup
	$(BIN)/gradsmith generate $(REGISTRY) --out generated --table docs/ops.md

check-generated: setup
	$(BIN)/gradsmith generate $(REGISTRY) --out generated --table docs/ops.md --check

demo: codegen
	$(BIN)/python examples/demo.py

test: setup
	$(BIN)/python -m pytest --quiet --numprocesses auto

test-mpi: setup
	$(BIN)/python -m pytest --quiet -m thorough --ignore tests/pytorch
	for n in 2 3 4; do \
	    $(BIN)/python tests/launching.py $$n -m pytest \
	        --quiet --exitfirst --capture=sys -p no:cacheprovider tests/sharding || exit 1; \
	done

test-torch: setup
	$(BIN)/python -m pip install --quiet 'torch==2.13.0'
	$(BIN)/python -m pytest --quiet --numprocesses auto -m thorough tests/pytorch

golden: setup
	UPDATE_GOLDEN=1 $(BIN)/python -m pytest --quiet tests/golden

# mypy and editors do not follow `package-dir`, so give them the installed layout as links.
typing:
	@rm -rf build/typing && mkdir -p build/typing/gradsmith
	@for path in api/* tools/* $(FOLDERS); do ln -s ../../../$$path build/typing/gradsmith/; done
	@mv build/typing/gradsmith/compat build/typing/gradsmith/_compat

lint: setup typing
	$(BIN)/ruff check .
	$(BIN)/black --quiet --check --extend-exclude 'generated|tests/golden/|tests/released/1/' .
	PYTHONPATH=build/typing $(BIN)/lint-imports --no-logo --no-cache
	cd build/typing && $(abspath $(BIN))/mypy --config-file ../../pyproject.toml --package gradsmith

bench: setup
	$(BIN)/python -m pip install --quiet --editable '.[bench]'
	$(BIN)/python benchmarks/run.py

PYTHON ?= python$(file < .python-version)
BIN := .venv/bin

.PHONY: install run test lint bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv $(if $(filter .python-version,$?),--clear) .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q actors learners rankwalk search tune
	# A short run of each default compiles its kernels, so that a user's first need not.
	runs=$$(mktemp -d) && trap 'rm -rf $$runs' EXIT && export OMP_NUM_THREADS=1 && \
	{ $(BIN)/python -m search.run --backend local --target complex --out $$runs/mcts & \
	  $(BIN)/python -m search.run --backend local --engine flips --out $$runs/flips && \
	  $(BIN)/python -m learners.run --backend local --steps 100 --out $$runs/walk && wait $$!; } >/dev/null
	touch $@

run: install
	$(BIN)/python -m search.run $(ARGS)

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks.throughput --seconds 1
	$(BIN)/python -m benchmarks.discovery
	$(BIN)/python -m benchmarks.discovery --seeds 1 2 3 --target 3x3x3 --ring z2
	$(BIN)/python -m benchmarks.flips speed $(PEERS)
	$(BIN)/python -m benchmarks.flip_table --minutes 28
	$(BIN)/python -m learners.run --data fashion-mnist
	$(BIN)/python -m benchmarks.walk step hops
	$(BIN)/python -m benchmarks.interfaces

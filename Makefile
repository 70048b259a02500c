PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OLDEST ?= .venv-oldest
# The version that the integrations are tested with.
TORCH ?= torch==2.13.0
PIP_INSTALL := $(BIN)/pip install --quiet --no-compile
# For all but torch, whose build for the CPU is found through pip's own settings.
INSTALL ?= $(PIP_INSTALL)
PYTHONS ?= 3.11 3.12 3.13
FUZZ_SCALE ?= 50
SIMULATION := PYTHONPATH=tests OPENBLAS_NUM_THREADS=1 $(BIN)/python -m simulation
# Sweeps sync their files, which costs nothing in memory. This is empty where /dev/shm is missing, small or noexec.
IN_MEMORY = $(shell findmnt -bno AVAIL,OPTIONS /dev/shm 2>/dev/null | awk 'END { if ($$1 > 4e9 && !/noexec/) print "TMPDIR=/dev/shm" }')
# Packages are installed uncompiled, so each module is to be compiled once, when it is first imported.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: cluster-tools demo docs generate test test-slow test-frameworks test-clusters test-oldest test-wheel faults simulate fuzz frontend lint lint-frontend bench

demo: $(VENV)/.demo
	$(BIN)/besom run examples/digits/sweep.toml

test: $(VENV)/.test
	$(IN_MEMORY) $(BIN)/pytest -n 3 --dist worksteal

test-slow: $(VENV)/.test
	$(IN_MEMORY) $(BIN)/pytest -n 2 --dist worksteal -m slow

# Under nice, since CI runs the cluster tests beside it, and those have deadlines.
test-frameworks: $(VENV)/.frameworks
	OMP_NUM_THREADS=1 nice $(BIN)/pytest -n 2 --dist worksteal -m frameworks

# Needs root: it starts real Slurm and Ray in a network namespace that has only loopback.
test-clusters: $(VENV)/.frameworks cluster-tools
	tests/tools/loopback-only $(BIN)/pytest -n 4 --dist loadgroup -m clusters

# The oldest release of each dependency that pyproject.toml allows. It needs root, as test-clusters does.
test-oldest: cluster-tools
	$(PYTHON) -m venv $(OLDEST)
	$(PYTHON) scripts/oldest.py > $(OLDEST)/constraints.txt
	$(OLDEST)/bin/pip install --quiet --constraint $(OLDEST)/constraints.txt '$(TORCH)' 'setuptools<81' 'pyarrow<18' 'sqlalchemy<2.1' fusepy 'ray[tune]' tensorboardX uv \
		--editable '.[lightning,mlflow,ray,tensorboard,test,transformers,wandb]'
	tests/tools/loopback-only $(OLDEST)/bin/pytest -n 2 --dist loadgroup -m 'not wheels and not newest' \
		--ignore tests/integrations/test_optuna_sampler_cases.py -k 'not trackers'
	$(OLDEST)/bin/pip install --quiet wandb==0.19.10  # the tracker's own floor
	tests/tools/loopback-only $(OLDEST)/bin/pytest -m 'not newest' -k trackers tests/trackers tests/examples

test-wheel: $(VENV)/.test
	PYTHONS='$(PYTHONS)' $(BIN)/pytest -m wheels

# Needs root, to mount the disks that it fills.
faults: $(VENV)/.test
	$(BIN)/python tests/faults/campaign.py

# With SEED=N, all that happens under that seed.
simulate: $(VENV)/.test
ifdef SEED
	$(SIMULATION).campaign --replay $(SEED)
else
	$(SIMULATION).campaign
	$(SIMULATION).safeguards
endif

# The dashboard's filter is fuzzed in Chromium.
fuzz: $(VENV)/.frameworks
	FUZZ_SCALE=$(FUZZ_SCALE) $(BIN)/pytest -n 2 --timeout 0 -m '' tests/fuzz tests/dashboard/test_filter.py

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/import_cycles.py

# These two need Node 20 or newer. The bundle that the first builds is committed, so that installing besom needs none.
frontend: frontend/node_modules
	npm --prefix frontend run build

lint-frontend: frontend/node_modules
	npm --prefix frontend run lint

frontend/node_modules: frontend/package-lock.json
	npm --prefix frontend ci --prefer-offline --ignore-scripts --no-audit --no-fund
	@touch $@

docs: $(VENV)/.docs
	$(BIN)/mkdocs build --strict --quiet

generate: $(VENV)/.test
	$(BIN)/python scripts/generate.py

bench: $(VENV)/.bench
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/search_quality.py

# Slurm, and the library behind the simulated network disk.
cluster-tools:
	tests/tools/slurm-sandbox install
	dpkg -s libfuse2 >/dev/null 2>&1 || (apt-get update -qq && apt-get install -qqy libfuse2)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "besom needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

# A stamp for each extra of pyproject.toml that has been installed.
$(VENV)/.%: pyproject.toml | $(BIN)/pip
	$(if $(filter frameworks bench,$*),$(PIP_INSTALL) '$(TORCH)')
	$(INSTALL) --editable '.[$*]' $(if $(filter frameworks bench,$*),'$(TORCH)')
	@touch $@

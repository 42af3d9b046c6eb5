PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
CONSTRAINTS ?= constraints.txt
INSTALL := $(BIN)/pip install --quiet --constraint $(CONSTRAINTS)
DEVICE ?= cpu
REPRODUCED := cvsl-ltcc cvsl-prcc cvsl-vc-clothes cvsl-dinov2-ltcc cvsl-dinov2-prcc cal-ltcc cal-prcc

.PHONY: install demo test test-oldest constraints lint bench publish $(REPRODUCED)
.DELETE_ON_ERROR:

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml $(CONSTRAINTS)
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable '.[cluster,dev,onnx,text,video,wandb]'
	$(INSTALL) --no-deps openvino # without the package by which it reports to its maker
	touch $@

demo: install
	$(BIN)/python -m reid_zoo.demo

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2 --dist worksteal

# On the lower bounds of pyproject.toml, in an environment of its own.
test-oldest: $(VENV)/oldest.txt
	$(MAKE) test VENV=$(VENV)/oldest CONSTRAINTS=$<

$(VENV)/oldest.txt: pyproject.toml
	mkdir -p $(VENV)
	$(PYTHON) scripts/lower_bounds.py > $@

# Renew constraints.txt with the newest versions that pyproject.toml allows.
constraints:
	rm -rf $(VENV)/newest
	$(MAKE) install VENV=$(VENV)/newest CONSTRAINTS=/dev/null
	$(VENV)/newest/bin/pip list --format freeze --exclude pip --exclude reid-zoo > $(VENV)/newest/versions.txt
	sed 's/+.*//' $(VENV)/newest/versions.txt > constraints.txt # a tag such as +cpu names one platform's build
	rm -rf $(VENV)/newest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Speed beside torchreid and Intel's model; with DEVICE=cuda, on a GPU. docs/speed.md says what it needs.
bench: install
	$(INSTALL) --editable '.[bench]'
	$(if $(filter cpu,$(DEVICE)),$(BIN)/python -m benchmarks.speed.embedding_intel)
	for work in embedding_torchreid scoring training; do $(BIN)/python -m benchmarks.speed.$$work $(DEVICE) || exit 1; done
	$(BIN)/python -m benchmarks.speed.$(if $(filter cuda,$(DEVICE)),time_to_accuracy,commands)

# make publish HUB=org [OPTIONS=--public]
publish: install
	@test -n "$$HUB" || { echo "Give the Hub namespace: make publish HUB=org" >&2; exit 1; }
	for model in checkpoints/*; do $(BIN)/reid-zoo push "$$model" "$$HUB/$${model##*/}" $(OPTIONS) || exit 1; done

# make cvsl-ltcc DATA=folder [OPTIONS='--trainer.devices 4']: train, test under all protocols, add to your zoo.
$(REPRODUCED): install
	BIN=$(BIN) scripts/reproduce $@ "$$DATA" $(OPTIONS)

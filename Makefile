PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install demo test lint publish cvsl-ltcc cvsl-prcc cvsl-vc-clothes cal-ltcc cal-prcc

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev,onnx,wandb]'
	touch $@

demo: install
	$(BIN)/python -m reid_zoo.demo

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# make publish HUB=org [OPTIONS=--public]
publish: install
	@test -n "$$HUB" || { echo "Give the Hub namespace: make publish HUB=org" >&2; exit 1; }
	for model in checkpoints/*; do $(BIN)/reid-zoo push "$$model" "$$HUB/$${model##*/}" $(OPTIONS) || exit 1; done

# make cvsl-ltcc DATA=folder [OPTIONS='--trainer.devices 4']: train, test under all protocols, add to your zoo.
cvsl-ltcc cvsl-prcc cvsl-vc-clothes cal-ltcc cal-prcc: install
	BIN=$(BIN) scripts/reproduce $@ "$$DATA" $(OPTIONS)

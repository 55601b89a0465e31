PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

# A new folder each time: a stored run would be resumed, and today's code would go untested.
GATE_RUN := build/gate
GATE := $(BIN)/harness check $(GATE_RUN) --baseline .ci/baseline.json

PARLAI := .venv-parlai

.PHONY: demo test lint bench gpu-check gate baseline gate-run parlai

demo: .venv/.installed
	$(BIN)/harness run --task light_unseen --model smollm2 --sample
	$(BIN)/harness run --task light_unseen --model gold --sample
	$(BIN)/harness leaderboard --out board.html
	$(BIN)/harness audit harness/character/assets/maren.toml --model smollm2 \
		--rounds 8 --max-new-tokens 40

test: lint
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# Another processor rounds differently, which can tip a near-tie in a reply or a ranking. The
# tolerances absorb that in any one turn. Perplexity has no ties, so it is held tightly.
gate: gate-run
	$(GATE) --tolerance f1=0.04,hits@1=0.08,ppl=0.001

baseline: gate-run
	$(GATE) --update

gate-run: .venv/.installed
	rm -rf $(GATE_RUN)
	$(BIN)/harness run --task personachat --model smollm2 --sample --metrics hits@1,ppl,f1 \
		--temperature 0 --device cpu --dtype float32 --out $(GATE_RUN)

bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks

# Offline, once the environment is installed. Without a GPU: make gpu-check SHAPE=tiny
SHAPE ?= 7b
gpu-check: export HF_HUB_OFFLINE = 1
gpu-check: .venv/.installed-dev
	@test $(SHAPE) = tiny || $(BIN)/python -c "import sys, torch; \
		sys.exit(0 if torch.cuda.is_available() else 'PyTorch finds no GPU here.')"
	$(BIN)/pytest --quiet -m "cuda and not pretrained"
	$(BIN)/python -m benchmarks.gpu --shape $(SHAPE)

parlai: $(PARLAI)/.installed

# ParlAI comes last and alone, without the old versions that it pins.
$(PARLAI)/.installed: adapters/parlai/requirements.txt constraints.txt
	$(PYTHON) -m venv --clear $(PARLAI)
	$(PARLAI)/bin/pip install --quiet --constraint constraints.txt --requirement $<
	$(PARLAI)/bin/pip install --quiet --no-deps parlai==1.7.2
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable ".[dev]"
	touch $@ .venv/.installed

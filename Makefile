PYTHON ?= python3
VENV ?= .venv
RUN = $(VENV)/bin/python

.PHONY: demo test check bench

demo: $(VENV)/has-viz
	$(RUN) examples/xor.py

test: $(VENV)/has-dev
	$(RUN) -m pytest -n auto

check: $(VENV)/has-dev
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy

bench: $(VENV)/has-bench .venv-hips/ready
	$(RUN) benchmarks/run.py --hips .venv-hips/bin/python

$(RUN):
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml | $(RUN)
	$(RUN) -m pip install --quiet --editable ".[$*]"
	touch $@

# HIPS Autograd is also imported as `autograd`, so it lives apart.
.venv-hips/ready:
	$(PYTHON) -m venv .venv-hips
	.venv-hips/bin/python -m pip install --quiet autograd
	touch $@

PYTHON ?= python3
VENV ?= .venv
RUN = $(VENV)/bin/python

.PHONY: demo test test-sdist check bench

demo: $(VENV)/has-viz
	$(RUN) examples/xor.py

test: $(VENV)/has-dev
	$(RUN) -m pytest -n auto

# The tests that read files other than the package's, run from a source distribution.
test-sdist: $(VENV)/has-dev
	rm -rf build/sdist && $(RUN) -m build --quiet --sdist --outdir build/sdist && tar -xzf build/sdist/*.tar.gz -C build/sdist
	cd build/sdist/glassgrad-*/ && $(abspath $(RUN)) -m pytest -q -k "links or data or checkpoint or pickle or function_list"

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

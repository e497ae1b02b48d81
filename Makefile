# ONNX Runtime has no build for a later Python.
PYTHON ?= python$(file < .python-version)
UV = .venv/bin/uv
LOCK = requirements.lock

export REGAL_LABEL_STUDIO_COMMAND ?= $(CURDIR)/.venv-label-studio/bin/label-studio

.PHONY: demo install english test test-live test-faults test-offline lint lock

demo: .venv/ready .venv-label-studio/ready
	@exec .venv/bin/regal demo $${DATA:+"$$DATA"} $${RULES:+--rules "$$RULES"} $${LABELS:+--labels "$$LABELS"} \
		$${TASK:+--task "$$TASK"}

install: .venv/ready

english: .venv/english

test: .venv/english .venv-label-studio/ready .venv-label-studio-ml/ready
	@$(MAKE) --no-print-directory --jobs=3 --keep-going --output-sync test-live test-faults test-offline

# The parts run side by side, and torch stalls when its threads compete.
test-live test-faults test-offline: export OMP_NUM_THREADS = 1
test-live test-faults test-offline: export OPENBLAS_NUM_THREADS = 1

test-live:
	.venv/bin/pytest tests/live --ignore tests/live/test_faults.py

test-faults:
	.venv/bin/pytest tests/live/test_faults.py

test-offline:
	nice .venv/bin/pytest --ignore tests/live

lint: .venv/ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

lock:
	$(UV) pip compile --quiet --universal --python-version $(file < .python-version) --no-header --no-annotate \
		--extra dev pyproject.toml --output-file $(LOCK)

# pip installs torch, so that pip's own settings choose between its CPU and CUDA builds.
.venv/ready: pyproject.toml $(LOCK)
	@command -v $(PYTHON) >/dev/null || { echo "REGAL needs $(PYTHON). Name it with PYTHON=..."; exit 1; }
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --constraint $(LOCK) torch uv
	$(UV) pip install --quiet --python .venv --constraint $(LOCK) --editable '.[dev]'
	@touch $@

# spaCy's English model is no PyPI package. It comes from conda-forge, or else from spaCy's makers.
.venv/english: | .venv/ready
	if command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix "$(CURDIR)/.venv/conda" --channel conda-forge \
			--no-deps spacy-model-en_core_web_sm \
		&& dirname "$$(find "$(CURDIR)/.venv/conda" -name en_core_web_sm)" \
			> "$$(echo .venv/lib/*/site-packages)/english.pth"; \
	else .venv/bin/python -m spacy download en_core_web_sm; fi
	@touch $@

# Label Studio pins older releases of rq, redis and its own SDK than we use, and does not start on
# Python 3.14. uv finds an older one, or downloads it.
.venv-label-studio/ready: | .venv/ready
	$(UV) venv --quiet --clear --no-project --python '>=3.10,<3.14' .venv-label-studio
	$(UV) pip install --quiet --python .venv-label-studio label-studio==1.23.2
	@touch $@

# label-studio-ml comes without the Flask 1.1 that it pins, and .venv supplies the rest.
.venv-label-studio-ml/ready: | .venv/ready
	$(UV) venv --quiet --clear --python .venv .venv-label-studio-ml
	$(UV) pip install --quiet --python .venv-label-studio-ml --no-deps \
		label-studio-ml==1.0.9 label-studio-tools colorama
	echo "import site; site.addsitedir('$$(echo "$(CURDIR)"/.venv/lib/*/site-packages)')" \
		> "$$(echo .venv-label-studio-ml/lib/*/site-packages)/regal.pth"
	@touch $@

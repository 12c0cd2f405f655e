# `make run` runs it. DEVICE=N picks another device, and TOLERANCE=1e-5 lets floats differ.
PYTHON ?= python3

run:
	$(PYTHON) repro.py

.PHONY: run

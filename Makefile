PYTHON ?= python3
BOARD ?= corstone-320
SEED ?= $(shell date +%s)
BIN := .venv/bin
C_SOURCES = $(shell find firmware zephyr tests examples -name '*.[ch]' -o -name '*.cpp')

.PHONY: setup deploy test test-shuffled test-slow lint format system-packages

setup: system-packages .venv/installed

system-packages:
	@sh scripts/install-system-packages.sh $(EXTRA_PACKAGES)

# torch goes first so that pip settles on the pinned build before anything asks for a newer one.
.venv/installed: pyproject.toml constraints.txt | system-packages
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt torch
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

deploy: setup
	$(BIN)/armsdk deploy --board '$(BOARD)'

test test-shuffled test-slow: EXTRA_PACKAGES = --for-tests

# Tests start armsdk many times, and PYTHONDONTWRITEBYTECODE would have each start compile it.
test: lint
	$(BIN)/python -m compileall -q sdk
	$(BIN)/pytest -n auto --dist loadgroup

test-shuffled: setup
	$(BIN)/pytest -n auto --dist loadgroup --random-order-bucket=module --random-order-seed=$(SEED)

test-slow: setup
	$(BIN)/pytest -n auto --dist loadgroup -m slow

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(C_SOURCES)

format: setup
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(C_SOURCES)

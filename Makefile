PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

# The venv has a ROS of its own, which must not mix with a sourced distribution.
unexport AMENT_PREFIX_PATH LD_LIBRARY_PATH PYTHONPATH

.PHONY: demo test lint check-wheel install system-libraries

demo: install
	$(BIN)/pvmap demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-wheel: install
	sh scripts/check_wheel.sh $(BIN)/python

install: $(INSTALLED)

system-libraries:
	@sh scripts/install_system_libraries.sh $(PYTHON)

$(INSTALLED): pyproject.toml requirements*.txt constraints.txt | system-libraries
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[ros,view,dev]'
	touch $@

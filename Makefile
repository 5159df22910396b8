PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
INTERFACES := $(VENV)/.interfaces

# The venv has a ROS of its own, which must not mix with a sourced distribution.
unexport AMENT_PREFIX_PATH CMAKE_PREFIX_PATH LD_LIBRARY_PATH PYTHONPATH

.PHONY: demo test lint check-wheel install services system-libraries

demo: install
	$(BIN)/pvmap demo

# Without a compiler, the services' tests are skipped and the others run.
test: install
	-@$(MAKE) --no-print-directory --silent services
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-wheel: install
	sh scripts/check_wheel.sh $(BIN)/python

install: $(INSTALLED)

services: $(INTERFACES)

system-libraries:
	@sh scripts/install_system_libraries.sh $(PYTHON)

$(INSTALLED): Makefile pyproject.toml requirements*.txt constraints.txt | system-libraries
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --constraint constraints.txt numpy==2.4.6 --editable '.[ros,services,view,dev]'
	touch $@

$(INTERFACES): $(INSTALLED) $(shell find ros/pvmap_interfaces)
	sh scripts/build_interfaces.sh $(VENV)
	touch $@

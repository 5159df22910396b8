PYTHON ?= python3
# auto: torch's CPU build, unless there is an NVIDIA driver. cuda: PyPI's build, in any case.
TORCH ?= auto
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --python $(BIN)/python --constraint constraints.txt numpy==2.4.6

# The steps of an installation. Each target takes only those that it needs.
CORE := $(VENV)/.core
EXTRAS := $(VENV)/.extras
COMPILED := $(VENV)/.compiled
TOOLS := $(VENV)/.tools
GENERATORS := $(VENV)/.generators
INTERFACES := $(VENV)/.interfaces

# The venv has a ROS of its own, which must not mix with a sourced distribution.
unexport AMENT_PREFIX_PATH CMAKE_PREFIX_PATH LD_LIBRARY_PATH PYTHONPATH

export UV_SYSTEM_CERTS ?= true
export UV_HTTP_TIMEOUT ?= 180

.PHONY: demo test lint check-wheel install tools services system-libraries

# The picture comes first. Python keeps the bytecode of the few modules that it imports.
demo: $(CORE)
	PYTHONDONTWRITEBYTECODE= $(BIN)/pvmap demo
	@$(MAKE) --no-print-directory --silent $(EXTRAS)

# Without a compiler, the services' tests are skipped and the others run.
test: tools
	-@$(MAKE) --no-print-directory --silent services
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-wheel: install
	sh scripts/check_wheel.sh $(BIN)/python

install: $(COMPILED)

tools: $(TOOLS)

services: $(INTERFACES)

system-libraries:
	@sh scripts/install_system_libraries.sh $(PYTHON)

$(CORE): Makefile pyproject.toml requirements*.txt constraints.txt | system-libraries
	$(if $(filter auto cuda,$(TORCH)),,$(error TORCH must be auto or cuda))
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt uv
	$(if $(filter auto,$(TORCH)),sh scripts/install_cpu_torch.sh $(BIN))
	$(INSTALL) --editable . --excludes scripts/not_for_demo.txt
	touch $@

$(EXTRAS): $(CORE)
	@echo "Installing what the other commands need, such as the viewer and the ROS 2 client."
	$(INSTALL) --quiet --editable '.[ros,view]'
	touch $@

# A few files of the libraries are for other versions of Python, and do not compile.
$(COMPILED): $(EXTRAS)
	$(BIN)/python -W ignore -m compileall -qq -j 0 $(VENV)/lib || true
	touch $@

$(TOOLS): $(COMPILED)
	$(INSTALL) --compile-bytecode --editable '.[dev]'
	touch $@

$(GENERATORS): $(EXTRAS)
	$(INSTALL) --compile-bytecode --editable '.[services]'
	touch $@

$(INTERFACES): $(GENERATORS) $(shell find ros/pvmap_interfaces)
	sh scripts/build_interfaces.sh $(VENV)
	touch $@

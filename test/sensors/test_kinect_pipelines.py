"""The choice of libfreenect2's pipeline, with a trial that ends as the library's pipelines do."""

import logging

import pytest

from pvmap.errors import InputError
from pvmap.sensors.kinect import pipelines
from pvmap.sensors.kinect.pipelines import VARIABLE, choose_pipeline

# What the library writes to stderr, and its exit status.
WORKS = "[Error] [VaapiRgbPacketProcessorImpl] vaInitialize failed", 0  # colour has a fallback
GRUMBLES = "[Error] [OpenGLDepthPacketProcessorImpl] GLFW error 65548 Wayland: no position", 0
NO_DISPLAY = "[Error] [OpenGLDepthPacketProcessor] Failed to initialize GLFW.", 255
NO_GPU = "[Error] [CudaDepthPacketProcessorImpl] No CUDA device found", 0
NOT_BUILT = "[Warning] [createDefaultPacketPipeline()] `cl' pipeline is not available.", 0
CRASHES = "", 139


@pytest.fixture
def library(monkeypatch, caplog):
    def build(wanted="", **endings):
        trial = (
            f"import os, sys; text, status = {endings}[os.environ['{VARIABLE}']]; "
            "print(text, file=sys.stderr); sys.exit(status)"
        )
        monkeypatch.setattr(pipelines, "TRIAL", trial)
        monkeypatch.setenv(VARIABLE, wanted)

    caplog.set_level(logging.INFO, pipelines.logger.name)
    return build


def test_the_first_pipeline_that_works_is_chosen(library):
    library(gl=GRUMBLES, cuda=WORKS)
    assert choose_pipeline() == "gl"
    library(gl=NO_DISPLAY, cuda=WORKS)
    assert choose_pipeline() == "cuda"


def test_the_cpu_comes_last_with_the_reasons_and_its_cost(library, caplog):
    library(gl=NO_DISPLAY, cuda=NO_GPU, cl=NOT_BUILT, cpu=WORKS)
    assert choose_pipeline() == "cpu"
    for words in ("initialize GLFW", "No CUDA device", "built without it", "few frames a second"):
        assert words in caplog.text


def test_the_users_pipeline_is_kept_or_refused_but_never_replaced(library):
    library("cpu", gl=WORKS, cpu=WORKS)
    assert choose_pipeline() == "cpu"
    library("gl", gl=CRASHES, cpu=WORKS)
    with pytest.raises(InputError, match=f"'gl' cannot be used.*139.*Unset {VARIABLE}"):
        choose_pipeline()
    library("opengl")
    with pytest.raises(InputError, match="one of gl, cuda, cl, cpu"):
        choose_pipeline()


def test_a_pipeline_that_hangs_is_given_up(monkeypatch):
    monkeypatch.setattr(pipelines, "TRIAL", "import signal; signal.pause()")
    monkeypatch.setattr(pipelines, "TRIAL_S", 0.1)
    monkeypatch.setenv(VARIABLE, "gl")
    with pytest.raises(InputError, match="did not start"):
        choose_pipeline()

"""Options reach a command as settings, and a wrong name cannot go unnoticed."""

import pytest
import typer
from typer.testing import CliRunner

from pvmap.cli import options
from pvmap.settings import Settings


def settings_from(*words):
    app, received = typer.Typer(), []

    @app.command()
    @options.takes_settings(*options.FLAGS, "config")
    def run(settings: Settings):
        received.append(settings)

    CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    return received[0]


def test_options_override_the_file_which_overrides_the_defaults(tmp_path):
    (file := tmp_path / "settings.yaml").write_text("input: {stride: 2, start_s: 1}")
    settings = settings_from("--config", file, "--stride", 3, "--voxel-size", 0.1)
    assert settings == Settings(input={"stride": 3, "start_s": 1}, map={"voxel_size_m": 0.1})


def test_an_unknown_setting_is_an_error_even_if_it_is_not_given():
    with pytest.raises(KeyError, match="voxel_size"):
        options.takes_settings("voxel_size")
    with pytest.raises(KeyError, match="voxel_size"):
        options.overridden(Settings(), voxel_size=None)

"""Checks that libfreenect2 and its binding are installed."""

from importlib import import_module

from pvmap.errors import InputError


def check_driver() -> None:
    """Raises an InputError with advice if the binding cannot be loaded. It opens no device."""
    try:
        import_module("freenect2")
    except (ImportError, OSError) as error:
        if getattr(error, "name", None) == "freenect2":
            raise InputError(
                "The Kinect V2 needs libfreenect2 and its binding. Install the library as its "
                "README says, and then run: PKG_CONFIG_PATH=$HOME/freenect2/lib/pkgconfig "
                "pip install freenect2"
            ) from error
        raise InputError(
            f"The Kinect V2's binding, freenect2, cannot be loaded: {error}. Install libfreenect2 "
            "as its README says, and add its lib folder (there, ~/freenect2/lib) to "
            "LD_LIBRARY_PATH. If it is found already, build the binding again, with that "
            "folder's pkgconfig in PKG_CONFIG_PATH: "
            "pip install --force-reinstall --no-deps --no-cache-dir freenect2"
        ) from error

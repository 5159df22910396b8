"""For launchers that take a module, such as torchrun."""

from pvmap.cli import main

main()

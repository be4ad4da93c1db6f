"""`python -m robodyn`, which is how `torchrun -m robodyn` starts it."""

from robodyn.cli.main import main

main(prog_name="robodyn")

"""`python -m adaptfit.cli` is the `adaptfit` program."""

from adaptfit.cli.main import main

main()

"""One module a command, each with `add_arguments(parser)` and `main(args) -> exit status`."""

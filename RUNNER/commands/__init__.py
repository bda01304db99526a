"""One module a command, each with `add_arguments(parser)` and `main(args) -> exit status`.

`shared` is no command: it has what several of them use.
"""

"""`python -m armsdk` is the `armsdk` command."""

from armsdk.cli import main

if __name__ == "__main__":
    main()

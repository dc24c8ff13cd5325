"""`python -m service` is the `ldsfit` command."""

from service.cli import main

if __name__ == "__main__":
    raise SystemExit(main())

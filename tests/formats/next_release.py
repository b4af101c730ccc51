"""The command, as a release that knows one stored format more."""

from tables import formats

if __name__ == "__main__":
    formats.FORMAT += 1
    from agents.cli.main import main

    main()

"""`python -m foldreg`."""

from foldreg.cli import main

if __name__ == "__main__":
    main()

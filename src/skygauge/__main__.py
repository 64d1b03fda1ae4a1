"""Lets `python -m skygauge` run the command line."""

from skygauge.cli.main import main

if __name__ == "__main__":
    main()

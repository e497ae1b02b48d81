"""What `label-studio-ml start backend` runs: the same as `regal serve`, with the same options."""

import sys

from regal_backend.cli.main import main

if __name__ == "__main__":
    main(["serve", *sys.argv[1:]])

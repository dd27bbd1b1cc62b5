"""Compare optimisers on test functions."""

from isptune.studies import run_study

from .entry import entry

if __name__ == "__main__":
    with entry("studies") as (options, folder):
        run_study(options, folder)

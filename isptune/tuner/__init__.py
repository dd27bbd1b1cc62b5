"""The optimiser as a library. It knows no files, rigs or jobs."""

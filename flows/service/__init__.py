"""The Prefect server, its workers, and the client that the commands use."""

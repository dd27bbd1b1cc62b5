"""The schemas of a job and a workspace, which look names up in the tables."""

"""Export formats. Each is a function from a `tuning.Tuning` to a file's text, and a line in this table."""

FORMATS = {
    "json": "isptune.export.json_file:text",
    "yaml": "isptune.export.yaml_file:text",
    "csv": "isptune.export.csv_file:text",
    "c": "isptune.export.c_header:text",
}
ALIASES = {"yml": "yaml", "h": "c", "hpp": "c", "header": "c"}
"""Other names and file suffixes of the formats."""

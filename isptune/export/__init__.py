"""Export formats. Each is a function from a `tuning.Tuning` to a file's text, and a line in this table."""

FORMATS = {
    "json": "isptune.export.plain:as_json",
    "yaml": "isptune.export.plain:as_yaml",
    "csv": "isptune.export.plain:as_csv",
    "c": "isptune.export.c_header:text",
}
ALIASES = {"yml": "yaml", "h": "c", "hpp": "c", "header": "c"}
"""Other names and file suffixes of the formats."""

"""Tuning-file formats. Each is a `syntax.Syntax`, and a line in this table."""

SYNTAXES = {
    "json": "isptune.tuning_files.json_syntax:Json",
    "yaml": "isptune.tuning_files.yaml_syntax:Yaml",
    "ini": "isptune.tuning_files.ini_syntax:Ini",
    "xml": "isptune.tuning_files.xml_syntax:Xml",
    "darktable": "isptune.tuning_files.darktable_syntax:Darktable",
}
SUFFIXES = {".json": "json", ".yaml": "yaml", ".yml": "yaml", ".xml": "xml", ".ini": "ini", ".pp3": "ini"}
"""A file with another suffix is known by how it starts."""

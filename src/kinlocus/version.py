"""The version, apart from the package's front, which lower layers may not import."""

VERSION = "0.3.0"

"""Files that outlive a run. docs/file-format.md describes them."""

"""Results in files. docs/publishing.md defines the format, and every version of it must open for ever."""

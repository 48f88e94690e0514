"""Arguments, output and exit codes. One file a command."""

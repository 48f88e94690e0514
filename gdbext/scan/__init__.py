"""Will it run there? Imports go from `verdict/` to `analysis/`, `program/` and `files/`."""

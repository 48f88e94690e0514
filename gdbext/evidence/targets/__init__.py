"""A stopped process or its core, behind one interface: memory, threads and mappings."""

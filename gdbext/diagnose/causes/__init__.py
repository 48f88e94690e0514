"""Each cause takes a `Case`, and gives a `Finding` if it explains the crash. `explain` has their order."""

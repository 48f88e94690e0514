"""One binary's code: its layout, the extensions that each function uses, and the links between functions."""

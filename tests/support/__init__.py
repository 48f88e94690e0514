"""What the tests share: real compilers, crashes, cores and debuggers."""

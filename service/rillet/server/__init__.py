"""The parent process: compiles kernels, and supervises the private Redis and the workers."""

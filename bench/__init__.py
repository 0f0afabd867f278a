"""Times quickgrad against PyTorch, torch.compile, JAX and NumPy. See `python -m bench --help`."""

"""The simulator process: builds a world in ns-3 through its Python bindings, and serves the bridge."""

site_name: numbaops
nav:
  - index.md
  - ops.md
  - numerics.md
  - types.md
  - coming-from.md
  - autodiff.md
  - numpy.md
  - jit.md
  - transformers.md
  - interop.md
  - gpu.md
  - your-own-kernels.md
  - examples.md
  - benchmarks.md
  - architecture.md
  - adding-an-op.md
  - testing.md
  - api.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            force_inspection: true  # the public functions are made from their fronts at import
            show_root_heading: true
            show_source: false

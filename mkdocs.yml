site_name: Slopewise
site_description: "Linear regression by gradient descent: untuned, certified and fast."
theme:
  name: mkdocs
  highlightjs: false
exclude_docs: "*.py"
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
nav:
  - Start: index.md
  - Fitting:
      - Options: options.md
      - Methods: methods.md
      - The gap: gap.md
      - Losses: losses.md
      - Penalties: penalties.md
      - Streams: streams.md
      - Many fits: many-fits.md
      - The estimator: estimator.md
      - Equivalents: equivalents.md
  - Data:
      - Tables: tables.md
      - Formulas: formulas.md
      - Files: files.md
      - Dask: dask.md
      - GPUs: gpu.md
  - Results:
      - Models: models.md
      - Standard errors: standard-errors.md
      - Fixed effects: fixed-effects.md
      - Comparisons: compare.md
      - Plots and reports: plots.md
  - Command line: command-line.md
  - Reference: reference.md
  - Project:
      - Speed: speed.md
      - Architecture: architecture.md
      - Contributing: contributing.md

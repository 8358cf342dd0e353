site_name: Slopewise
site_description: "Linear regression by gradient descent: untuned, certified and fast."
theme:
  name: mkdocs
  highlightjs: false
extra_css: [site.css]
exclude_docs: "*.py"
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search:
      separator: "[\\s\\-,:()]+"  # Not the full stop, so that `sw.fit` is one word.
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 2
            separate_signature: true
            line_length: 80
            docstring_section_style: list
            filters: ["!^_", "^__getitem__$"]
nav:
  - Start: index.md
  - Tutorials:
      - For a student: tutorial-student.md
      - For an analyst: tutorial-analyst.md
      - For an engineer: tutorial-engineer.md
  - Tasks:
      - Tables and dataframes: tables.md
      - Files: files.md
      - Formulas: formulas.md
      - Standard errors and tests: standard-errors.md
      - Fixed effects: fixed-effects.md
      - Ridge, lasso and cross-validation: penalties.md
      - Bounds and penalty factors: constraints.md
      - Robust and quantile regression: losses.md
      - Many fits: many-fits.md
      - Models: models.md
      - Export: export.md
      - Streams and updates: streams.md
      - scikit-learn: estimator.md
      - Dask: dask.md
      - GPUs: gpu.md
      - Methods: methods.md
      - Comparisons: compare.md
      - Plots and reports: plots.md
  - Reference:
      - Options: options.md
      - Command line: command-line.md
      - Equivalents: equivalents.md
      - Limits: limits.md
      - The gap: gap.md
      - Solvers: solvers.md
  - Python:
      - Index: reference.md
      - Fitting: reference/fitting.md
      - The model: reference/model.md
      - Tests, tables and history: reference/results.md
      - Groups and windows: reference/many-fits.md
      - Streams and sources: reference/streams.md
      - Teaching: reference/teaching.md
      - Pictures: reference/pictures.md
      - Errors and warnings: reference/errors.md
  - Project:
      - Speed: speed.md
      - Architecture: architecture.md
      - Contributing: contributing.md

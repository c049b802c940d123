site_name: fastfit
site_description: Curve fitting that differentiates and compiles the NumPy function you already wrote
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme: readthedocs

nav:
  - Tutorial: index.md
  - Gallery: gallery.md
  - Models:
      - models.md
      - composing.md
      - solvers.md
      - starts.md
  - Data:
      - data.md
      - tables.md
      - complex.md
      - large-data.md
  - Fits:
      - choosing.md
      - robust.md
      - linear.md
      - batches.md
      - joint.md
      - loops.md
  - Results:
      - errors.md
      - publishing.md
  - Look-up:
      - reference.md
      - docstrings.md
      - porting.md
      - deploying.md
      - performance.md
      - architecture.md

markdown_extensions:
  - pymdownx.details
  - pymdownx.highlight:
      use_pygments: false
  - pymdownx.superfences
  - pymdownx.snippets:
      base_path: !relative $config_dir
      check_paths: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warnings: false }
            docstring_section_style: list
            filters: ["!^_"]
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false

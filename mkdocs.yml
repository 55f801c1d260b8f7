site_name: manifit
site_description: Fast maps of data, and fitted models that say how sure they are.
site_dir: out/site
use_directory_urls: false # so that the pages also open from a folder
strict: true
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

nav:
  - Getting started: index.md
  - Installing: installing.md
  - Choosing a method: choosing.md
  - Methods:
      - Maps: maps.md
      - Clusters: clusters.md
      - Batches: batches.md
      - Linear models: linear-models.md
      - A regression to publish: regression.md
      - Boosted trees and blends: trees.md
      - Support vector machines: svm.md
      - Neural networks: networks.md
      - Classic networks: classic-networks.md
  - Examples: examples.md
  - Command line: command-line.md
  - Targets and folds: folds.md
  - Weights, exposures, quantiles and costs: aims.md
  - How the time is spent: fitting-time.md
  - Tables in Python: table-models.md
  - Reasons, intervals and decisions: decisions.md
  - Does a model still hold?: checking.md
  - Tables: tables.md
  - Outliers and new kinds: novelty.md
  - Single cells: single-cell.md
  - Text: text.md
  - Large data: large-data.md
  - Model files: model-files.md
  - Export to ONNX: onnx.md
  - Moving to manifit: migration.md
  - Benchmarks: benchmarks.md
  - API: api.md
  - Changelog: changelog.md

theme:
  name: material
  font: false
  palette:
    primary: blue grey
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - tables
  - toc: { permalink: true }
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.details
  - pymdownx.snippets: { check_paths: true, base_path: !relative $config_dir }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            docstring_section_style: list
            extensions: [tools/completed_docstrings.py]
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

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
  - Start here:
      - Getting started: index.md
      - Installing: installing.md
      - Commands and calls: command-line.md
  - Predict a column:
      - Compare models: compare.md
      - Predict, with intervals and reasons: decisions.md
      - Use and serve a model: table-models.md
      - Check a model for drift: checking.md
      - Export to ONNX: onnx.md
      - Cross-validation and targets: folds.md
      - Weights, exposures, quantiles and costs: aims.md
      - How a comparison saves time: fitting-time.md
  - Explore a table:
      - Map a table: map-table.md
      - Clusters: clusters.md
      - Outliers and new kinds: novelty.md
      - Remove batch effects: batches.md
      - Fill in labels: labels.md
      - A regression to publish: regression.md
  - Your data:
      - Reading and writing tables: tables.md
      - Columns and features: columns.md
      - Text columns: text.md
      - Single cells: single-cell.md
      - Large data: large-data.md
      - Dask: dask.md
  - Estimators:
      - Choosing a method: choosing.md
      - Moving from other libraries: migration.md
      - t-SNE, UMAP and other maps: maps.md
      - Linear models: linear-models.md
      - Boosted trees and blends: trees.md
      - Support vector machines: svm.md
      - Neural networks: networks.md
      - Classic networks: classic-networks.md
      - Examples: examples.md
  - Reference:
      - Model files: model-files.md
      - Threads and processes: threads.md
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

site_name: besom
site_description: Hyperparameter sweeps that never lose or repeat finished work
site_dir: build/site
use_directory_urls: false # so that the built pages also open from a disk

theme:
  name: material
  font: false # the theme would fetch its fonts from Google
  features: [content.code.copy, navigation.footer]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: google
            docstring_section_style: list
            heading_level: 3
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Home: index.md
  - install.md
  - tutorial.md
  - concepts.md
  - glossary.md
  - How-to guides:
      - how-to/unedited-program.md
      - how-to/log-files.md
      - how-to/from-python.md
      - how-to/trainer.md
      - how-to/trainer-search.md
      - how-to/lightning.md
      - how-to/optuna-objective.md
      - how-to/optuna-sampler.md
      - how-to/hydra-sweeper.md
      - how-to/scikit-learn.md
      - how-to/wandb-sweep.md
      - how-to/stop-early.md
      - how-to/limits-and-costs.md
      - how-to/earlier-results.md
      - how-to/stop-and-resume.md
      - how-to/checkpoints.md
      - how-to/several-gpus.md
      - how-to/slurm.md
      - how-to/ray.md
      - how-to/two-workstations.md
      - how-to/lead-or-luck.md
      - how-to/predict.md
      - how-to/steer.md
      - how-to/train-longer.md
      - how-to/rerun.md
      - how-to/compare-and-clean.md
      - how-to/debug.md
      - how-to/trackers.md
      - how-to/ask-and-tell.md
      - how-to/write-a-searcher.md
      - how-to/from-optuna.md
      - how-to/from-ray-tune.md
      - how-to/from-hydra.md
      - how-to/from-submitit.md
  - Reference:
      - reference/keys.md
      - reference/sweep-file.md
      - reference/commands.md
      - reference/steering.md
      - reference/targets.md
      - reference/configs.md
      - reference/searchers.md
      - reference/schedules.md
      - reference/bounds-and-costs.md
      - reference/learn-from.md
      - reference/checkpoints.md
      - reference/findings.md
      - reference/dashboard.md
      - reference/prediction.md
      - reference/slurm.md
      - reference/ray.md
      - reference/transformers.md
      - reference/lightning.md
      - reference/optuna.md
      - reference/hydra.md
      - reference/wandb.md
      - reference/trackers.md
      - reference/folder.md
      - reference/evo.md
      - reference/api.md
  - benchmarks.md
  - reliability.md
  - For contributors:
      - architecture.md
      - contributing/one-report.md
      - contributing/extend.md

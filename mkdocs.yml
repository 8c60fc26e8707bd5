site_name: Onlooker
site_dir: runs/site
theme: {name: readthedocs, highlightjs: false}
use_directory_urls: false
extra_css: [tables.css]
hooks: [docs/reference.py]
exclude_docs: |
  *.py
  __pycache__/
validation: {omitted_files: warn, anchors: warn}
nav:
  - Onlooker: index.md
  - Tutorials:
      - tutorial.md
      - from-an-expert.md
      - from-a-dataset.md
  - which-method.md
  - glossary.md
  - Guides:
      - check.md
      - analysis.md
      - python.md
      - data.md
      - own-task.md
      - images.md
      - own-reward.md
      - own-policy.md
      - outside-algorithms.md
      - own-script.md
      - studies.md
      - sweeps.md
      - cluster.md
      - export.md
      - from-imitation.md
      - extending.md
  - Algorithms:
      - methods.md
      - experts.md
      - preferences.md
      - offline.md
      - estimate.md
      - learners.md
      - grid.md
  - Details:
      - commands.md
      - logs.md
      - speed.md
      - reports.md
      - files.md
      - architecture.md
      - reference.md
      - results.md
      - suite.md
      - upgrading.md

site_name: isptune
theme: {name: readthedocs, highlightjs: false}
hooks: [docs/reference/generate.py]    # Adds the README, the examples and the generated pages
use_directory_urls: false
strict: true
validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}
not_in_nav: /docs/benchmarks/
nav:
  - README.md
  - Start: [docs/quick-start.md, docs/recipes.md, docs/troubleshooting.md]
  - Capture: [docs/capture.md, docs/data.md, docs/chart.md, docs/files.md]
  - Connect your ISP: [docs/your-isp.md, docs/tuning-files.md, docs/live-cameras.md]
  - Choose a goal: [docs/spec.md, docs/looks.md, docs/tables.md, docs/next-sensor.md, docs/detection.md]
  - Read and ship: [docs/report.md, docs/explore.md, docs/export.md]
  - Automate: [docs/python.md, docs/pipeline.md, docs/teams.md, docs/extending.md]
  - The papers: [docs/papers.md, docs/unet.md, docs/metaisp.md]
  - Methods: [docs/methods.md, docs/checks.md, docs/metrics.md, docs/benchmarks/README.md]
  - Reference:
      - docs/reference/keys.md
      - docs/reference/commands.md
      - docs/reference/python.md
      - docs/isps.md
      - docs/formats.md
      - CHANGELOG.md

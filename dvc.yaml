# The pipeline. It expands over params.yaml, so a new experiment needs no edit here.
#
# `plan` checks params.yaml and writes, for every other stage, one small file with the settings, the data
# digests and the code digest that this stage depends on. A stage reruns only when its file or an earlier
# stage's output changes. `meta.pool` is the kind of worker that Prefect sends a stage to.
vars:  # So that params.yaml may leave a section out.
  - {experiments: {}, models: {}, looks: {}, studies: {}}

stages:
  plan:
    cmd: python -m isptune.stages.plan
    always_changed: true
    deps: []  # The stage lists here the data that `dvc add` tracks and that it reads. Delete any that has moved.
    params:
      - params.yaml:
    outs:
      - data/plan
      - data/looks.d/models.json  # So that `align` finds the folder in every clone.
    meta: {pool: cpu}

  # From here to the next blank line, tests/stages/dvc_yaml.py writes isptune/steps/stages.py out.
  align:
    foreach: ${experiments}
    do:
      cmd: python -m isptune.stages.align ${key}
      deps:
        - data/plan/${key}/align.json
        - data/looks.d
      outs:
        - data/${key}/aligned: {persist: true}
      meta: {pool: cpu}
  crop:
    foreach: ${experiments}
    do:
      cmd: python -m isptune.stages.crop ${key}
      deps:
        - data/plan/${key}/crop.json
        - data/${key}/aligned
      outs:
        - data/${key}/crops
      meta: {pool: cpu}
  render:
    foreach: ${experiments}
    do:
      cmd: python -m isptune.stages.render ${key}
      deps:
        - data/plan/${key}/render.json
        - data/${key}/crops/train.zarr
      outs:
        - data/${key}/renders: {persist: true}
      meta: {pool: capture}
  train:
    foreach: ${experiments}
    do:
      cmd: python -m isptune.stages.train ${key}
      deps:
        - data/plan/${key}/train.json
        - data/${key}/crops/train.zarr
        - data/${key}/renders
      outs:
        - data/${key}/proxy: {persist: true}
      meta: {pool: gpu}
  optimize:
    foreach: ${experiments}
    do:
      cmd: python -m isptune.stages.optimize ${key}
      deps:
        - data/plan/${key}/optimize.json
        - data/${key}/crops/train.zarr
        - data/${key}/proxy
      outs:
        - data/${key}/optimum.json
      plots:
        - data/${key}/training.csv: {x: epoch, y: loss, y_label: error of the U-Net}
        - data/${key}/descent.csv: {x: step, y: loss, y_label: objective on the U-Net}
      meta: {pool: gpu}
  refine:
    foreach: ${experiments}
    do:
      cmd: python -m isptune.stages.refine ${key}
      deps:
        - data/plan/${key}/refine.json
        - data/${key}/crops/train.zarr
        - data/${key}/proxy
        - data/${key}/optimum.json
      outs:
        - data/${key}/journal: {persist: true}
        - data/${key}/search.json
        - data/${key}/best.yaml
      plots:
        - data/${key}/trials.csv: {x: trial, y: best, y_label: best loss on the tuning crops}
      meta: {pool: capture}
  evaluate:
    foreach: ${experiments}
    do:
      cmd: python -m isptune.stages.evaluate ${key}
      deps:
        - data/plan/${key}/evaluate.json
        - data/${key}/aligned/left_out.json
        - data/${key}/crops
        - data/${key}/proxy
        - data/${key}/search.json
      outs:
        - data/${key}/heldout: {persist: true}
        - data/${key}/evaluation.json
        - data/${key}/details
        - data/${key}/tuned
      metrics:
        - data/${key}/metrics.json
      meta: {pool: capture}
  report:
    foreach: ${experiments}
    do:
      cmd: python -m isptune.stages.report ${key}
      deps:
        - data/plan/${key}/report.json
        - data/${key}/evaluation.json
        - data/${key}/details
      outs:
        - data/${key}/report.html
        - data/summaries/${key}.json
      meta: {pool: cpu}

  align_model:
    foreach: ${models}
    do:
      cmd: python -m isptune.stages.align_model ${key}
      deps:
        - data/plan/${key}/align_model.json
      outs:
        - data/${key}/aligned
      meta: {pool: cpu}
  pretrain:
    foreach: ${models}
    do:
      cmd: python -m isptune.stages.pretrain ${key}
      deps:
        - data/plan/${key}/pretrain.json
        - data/${key}/aligned
      outs:
        - data/${key}/pretrained.safetensors
        - data/${key}/pretrain.json
      meta: {pool: gpu}
  finetune:
    foreach: ${models}
    do:
      cmd: python -m isptune.stages.finetune ${key}
      deps:
        - data/plan/${key}/finetune.json
        - data/${key}/aligned
        - data/${key}/pretrained.safetensors
        - data/${key}/pretrain.json
      outs:
        - data/${key}/model.safetensors
        - data/${key}/finetune.json
      meta: {pool: gpu}
  look:  # DVC has no optional dependency, so `align` depends on a folder, which this fills.
    foreach: ${looks}
    do:
      cmd: python -m isptune.stages.look ${item} ${key}
      deps:
        - data/${item}/model.safetensors
      outs:
        - data/looks.d/${key}.safetensors
      meta: {pool: cpu}
  evaluate_model:
    foreach: ${models}
    do:
      cmd: python -m isptune.stages.evaluate_model ${key}
      deps:
        - data/plan/${key}/evaluate_model.json
        - data/${key}/aligned
        - data/${key}/model.safetensors
        - data/${key}/pretrain.json
        - data/${key}/finetune.json
      outs:
        - data/${key}/evaluation.json
        - data/${key}/pictures
      metrics:
        - data/${key}/metrics.json
      meta: {pool: gpu}
  report_model:
    foreach: ${models}
    do:
      cmd: python -m isptune.stages.report ${key}
      deps:
        - data/plan/${key}/report.json
        - data/${key}/evaluation.json
        - data/${key}/pictures
      outs:
        - data/${key}/report.html
        - data/summaries/${key}.json
      meta: {pool: cpu}

  study:
    foreach: ${studies}
    do:
      cmd: python -m isptune.stages.study ${key}
      deps:
        - data/plan/${key}/study.json
      outs:
        - data/${key}/tables
      metrics:
        - data/${key}/metrics.json
      meta: {pool: cpu}

  index:
    cmd: python -m isptune.stages.index
    deps:
      - data/plan/index.json
      - data/summaries
    outs:
      - data/index.html
    meta: {pool: cpu}

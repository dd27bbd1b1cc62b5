stages:
  shoot:
    foreach: ${experiments}
    do:
      cmd: python shoot.py ${key} ${item.tag}
      deps: [shoot.py]
      params:
        - experiments.${key}
      outs:
        - data/${key}/journal: {persist: true}
        - data/${key}/evaluation.json
        - data/${key}/shipped.json
        - data/${key}/report.html
      metrics:
        - data/${key}/metrics.json
      meta: {pool: "${item.pool}"}

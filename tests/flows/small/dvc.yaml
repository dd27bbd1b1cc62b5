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
      metrics:
        - data/${key}/metrics.json
      meta: {pool: "${item.pool}"}

program: agent.py
method: bayes
run_cap: 2
metric: {name: loss}
early_terminate: {type: hyperband, min_iter: 1}
parameters:
  lr: {distribution: q_uniform, min: 0.1, max: 0.9, q: 0.1}
  net: {parameters: {depth: {values: [1, 2]}}}
slurm: {python: python, poll: 1, snapshot: false, controller: {begin: now+1hour}}
track: {tensorboard: true}

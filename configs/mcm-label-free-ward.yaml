# Label-free KISSME over multi-channel means on WARD.
method: mcm-label-free
model:
  class_path: reid_zoo.models.metric.module.MetricModule
  init_args:
    features: mcm
    learner: label-free
    components: 120
data:
  class_path: reid_zoo.data.benchmarks.WARD
  init_args: {val_fraction: 0}
trainer:
  max_epochs: 1

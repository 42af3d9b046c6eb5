# IDE+GMM+XQDA on MARS. Transductive: it clusters the test frames too. It has never run on the real images.
# First train and add ide-mars: a model of Market-1501 has seen half of MARS's test people.
method: ide-gmm-xqda
model:
  class_path: reid_zoo.models.metric.module.MetricModule
  init_args:
    features: ide-mars
    learner: xqda
    track_means: true
    mixture: {size: 1000, components: 256, covariance: shared}
data:
  class_path: reid_zoo.data.benchmarks.MARS
  init_args: {val_fraction: 0}
trainer:
  max_epochs: 1

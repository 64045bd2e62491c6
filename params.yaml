# docs/pipeline.md describes every parameter. `preset` takes the value that the data set's
# entry under `presets` gives.
dataset: mnist_5k
seed: 0
device: auto # auto, cpu, cuda, cuda:<index> or mps

data:
  train_size: preset
  test_size: preset

contaminate:
  kind: preset # noise, mild, salt_pepper, invert, patch or blur
  fraction: 0.2

model:
  channels: preset
  n_components: preset

train:
  lr: 0.001
  batch_size: 100
  epochs: 5

beta_vae:
  beta: 3.0

reweight:
  epochs: 25 # shared among the rounds; the baselines train as many more
  rounds: 3 # at most one per epoch
  scheme: multistart # or paper
  alpha: 0.975
  support_fraction: 0.75

evaluate:
  features: preset # resnet18, or inception for FID
  samples: preset
  draws: preset

presets:
  mnist_5k:
    data: {train_size: 3000, test_size: 2000}
    contaminate: {kind: noise}
    model: {channels: [32, 64], n_components: 10}
    evaluate: {features: resnet18, samples: 2000, draws: 1}

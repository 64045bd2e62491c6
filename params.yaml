# docs/pipeline.md describes every parameter. `preset` takes the value that the data set's
# entry under `presets` gives.
dataset: mnist_5k # or folder, with data.path
seed: 0
device: auto # auto, cpu, cuda, cuda:<index> or mps

data:
  path: stages/unset # for dataset=folder: the absolute path of a folder, .npy or .npz
  size: auto # for dataset=folder: the longer side that images are resized to
  train_size: preset
  test_size: preset

contaminate:
  kind: preset # noise, mild, blur, ..., or several joined by +
  fraction: preset
  path: stages/unset # for kind=foreign: the other set's images

model:
  channels: preset
  n_components: preset

train:
  lr: 0.002
  batch_size: 50
  epochs: 5
  ssim: 0.1 # 0 is the paper's plain squared error

beta_vae:
  beta: 3.0

reweight:
  epochs: 25 # shared among the rounds; the baselines train as many more
  rounds: 4 # fewer if the flags settle
  scheme: profile # or multistart, or paper
  alpha: auto
  support_fraction: auto
  contamination: auto # the share of outliers, if you know it

generate:
  sampler: mixture # or the paper's gaussian
  denoiser: search # or the paper's projection

evaluate:
  features: preset # resnet18, or inception for FID
  samples: preset
  draws: preset

presets:
  mnist_5k:
    data: {train_size: 3000, test_size: 2000}
    contaminate: {kind: noise, fraction: 0.2}
    model: {channels: [32, 64], n_components: 10}
    evaluate: {features: resnet18, samples: 2000, draws: 1}
  folder:
    data: {train_size: auto, test_size: auto}
    contaminate: {kind: noise, fraction: 0}
    model: {channels: auto, n_components: 10}
    evaluate: {features: resnet18, samples: 2000, draws: 1}

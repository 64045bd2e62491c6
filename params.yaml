# docs/pipeline.md describes every parameter. `preset` takes the value that the data set's
# entry under `presets` gives.
dataset: mnist_5k # any name under `presets`; folder needs data.path
seed: 0
device: auto # auto, cpu, cuda, cuda:<index> or mps
precision: auto # of the networks: float32, bfloat16, or auto for the quickest

data:
  path: null # for dataset=folder: the absolute path of a folder, .npy or .npz
  test_path: null # for dataset=folder: a test set; without one, a fifth is held out
  truth: null # for dataset=folder: a CSV whose `path` column lists the known bad files
  decisions: null # for dataset=folder: those of `rkm review`, which then set the weights
  size: auto # for dataset=folder: the longer side that images are resized to
  bit_depth: auto # for dataset=folder: how many bits the 16-bit files use, if they do not say
  train_size: preset
  test_size: preset

contaminate:
  kind: preset # noise, mild, blur, ..., several joined by +, or shapes
  kind_params: {} # the keyword arguments of your own kinds, in plugins/corruptions
  fraction: preset
  strength: 1 # scales the damage to each corrupted image; 0.5 is about half of it
  path: null # for kind=foreign: the other set's images

model:
  channels: preset
  n_components: preset
  bias_spread: preset # of the decoder's first layer; 0 is torch's own start

train:
  lr: preset
  batch_size: preset
  epochs: preset
  ssim: preset # 0 is the paper's plain squared error
  snapshot_every: auto # the epochs between two points of the held-out curve

gen_rkm: # and robust, which starts from it
  model: gen_rkm # or stiefel, stiefel_noisy, stiefel_split, or a file in plugins/models
  model_params: {} # the keyword arguments of your own model
  sigma: 0.1 # for stiefel_noisy and stiefel_split
  restore_mean: preset # false is the paper's eq. 7
  nested_dropout: preset # in the base model only; 0 is the paper's
  isomap: preset # how hard the features are drawn to the images' Isomap embedding; 0 is the paper's
  rotate: preset # the codes, until their axes are independent; false is the paper's eq. 6

beta_vae:
  beta: 3.0

reweight:
  epochs: preset # shared among the rounds; the baselines train as many more
  lr_decay: preset # over those epochs, for the baselines too
  rounds: 4 # fewer if the weights settle
  scheme: profile # or paper, or a file in plugins/schemes
  scheme_params: {} # the keyword arguments of your own scheme
  evidence: preset # model, scan (as well), or auto: scan if in colour or over 32 pixels
  alpha: auto
  support_fraction: auto
  contamination: auto # the share of outliers, if you know it

detail: # a second network for every method, which draws sharp samples
  enabled: false
  width: auto # These three are the same for every method. auto is what `rkm fit --detail` takes.
  batch_size: auto
  steps: auto
  mirror: auto

generate:
  sampler: mixture # or the paper's gaussian
  denoiser: search # or the paper's projection

evaluate:
  features: preset # resnet18, dinov2, or inception for FID
  samples: preset
  draws: preset
  metric_params: {} # the keyword arguments of your own metrics, in plugins/metrics

presets:
  mnist_5k:
    data: {train_size: 3000, test_size: 2000}
    contaminate: {kind: noise, fraction: 0.2}
    model: {channels: [32, 64], n_components: 10, bias_spread: 0}
    train: {lr: 0.002, batch_size: 50, epochs: 5, ssim: 0.1}
    gen_rkm: {restore_mean: false, nested_dropout: 0, isomap: 0, rotate: false}
    reweight: {epochs: 25, lr_decay: false, evidence: model}
    evaluate: {features: resnet18, samples: 2000, draws: 1}
  folder:
    data: {train_size: auto, test_size: auto}
    contaminate: {kind: noise, fraction: 0}
    model: {channels: auto, n_components: 10, bias_spread: 0}
    train: {lr: 0.002, batch_size: 50, epochs: 5, ssim: 0.1}
    gen_rkm: {restore_mean: false, nested_dropout: 0, isomap: 0, rotate: false}
    reweight: {epochs: 25, lr_decay: false, evidence: auto}
    evaluate: {features: resnet18, samples: 2000, draws: 1}

  # The paper's six data sets
  mnist:
    data: {train_size: 3000, test_size: 5000}
    contaminate: {kind: noise, fraction: 0.2}
    model: {channels: [32, 64], n_components: 10, bias_spread: 0}
    train: {lr: 0.002, batch_size: 50, epochs: 5, ssim: 0.1}
    gen_rkm: {restore_mean: false, nested_dropout: 0, isomap: 0, rotate: false}
    reweight: {epochs: 25, lr_decay: false, evidence: model}
    evaluate: {features: inception, samples: 4000, draws: 10}
  fashion_mnist:
    data: {train_size: 3000, test_size: 5000}
    contaminate: {kind: noise, fraction: 0.2}
    model: {channels: [32, 64], n_components: 10, bias_spread: 0}
    train: {lr: 0.002, batch_size: 50, epochs: 5, ssim: 0.1}
    gen_rkm: {restore_mean: false, nested_dropout: 0, isomap: 0, rotate: false}
    reweight: {epochs: 25, lr_decay: false, evidence: model}
    evaluate: {features: inception, samples: 4000, draws: 10}
  cifar10:
    data: {train_size: 3000, test_size: 5000}
    contaminate: {kind: noise, fraction: 0.2}
    model: {channels: [32, 64], n_components: 10, bias_spread: 0}
    train: {lr: 0.002, batch_size: 50, epochs: 5, ssim: 0.1}
    gen_rkm: {restore_mean: false, nested_dropout: 0, isomap: 0, rotate: false}
    reweight: {epochs: 25, lr_decay: false, evidence: model}
    evaluate: {features: inception, samples: 4000, draws: 10}
  svhn:
    data: {train_size: 3000, test_size: 5000}
    contaminate: {kind: noise, fraction: 0.2}
    model: {channels: [32, 64], n_components: 10, bias_spread: 0}
    train: {lr: 0.002, batch_size: 50, epochs: 5, ssim: 0.1}
    gen_rkm: {restore_mean: false, nested_dropout: 0, isomap: 0, rotate: false}
    reweight: {epochs: 25, lr_decay: false, evidence: model}
    evaluate: {features: inception, samples: 4000, draws: 10}
  dsprites:
    data: {train_size: 1024, test_size: auto}
    contaminate: {kind: shapes, fraction: 0.2}
    model: {channels: [20, 40, 80], n_components: 2, bias_spread: 5}
    train: {lr: 0.002, batch_size: 12, epochs: 10, ssim: 0}
    gen_rkm: {restore_mean: true, nested_dropout: 0, isomap: 0.3, rotate: true}
    reweight: {epochs: 20, lr_decay: true, evidence: model}
    evaluate: {features: inception, samples: 4000, draws: 10}
  shapes3d:
    data: {train_size: 1200, test_size: auto}
    contaminate: {kind: shapes, fraction: 0.2}
    model: {channels: [20, 40, 80], n_components: 3, bias_spread: 0.5}
    train: {lr: 0.002, batch_size: 25, epochs: 10, ssim: 0}
    gen_rkm: {restore_mean: true, nested_dropout: 0.3, isomap: 0, rotate: true}
    reweight: {epochs: 20, lr_decay: true, evidence: model}
    evaluate: {features: inception, samples: 4000, draws: 10}

  # Drawn on the spot, after the protocols of dsprites and shapes3d
  sprites:
    data: {train_size: 1024, test_size: auto}
    contaminate: {kind: shapes, fraction: 0.2}
    model: {channels: [20, 40, 80], n_components: 2, bias_spread: 5}
    train: {lr: 0.002, batch_size: 12, epochs: 10, ssim: 0}
    gen_rkm: {restore_mean: true, nested_dropout: 0, isomap: 0.3, rotate: true}
    reweight: {epochs: 20, lr_decay: true, evidence: model}
    evaluate: {features: resnet18, samples: 2000, draws: 1}
  rooms:
    data: {train_size: 1200, test_size: auto}
    contaminate: {kind: shapes, fraction: 0.2}
    model: {channels: [20, 40, 80], n_components: 3, bias_spread: 0.5}
    train: {lr: 0.002, batch_size: 25, epochs: 10, ssim: 0}
    gen_rkm: {restore_mean: true, nested_dropout: 0.3, isomap: 0, rotate: true}
    reweight: {epochs: 20, lr_decay: true, evidence: model}
    evaluate: {features: resnet18, samples: 2000, draws: 1}

# Each stage lists every module that it imports, directly or not, and every parameter that shapes
# its outputs. tests/test_architecture.py checks the modules.
stages:
  check:
    desc: Validate params.yaml before anything else runs
    cmd: python -m stages.check
    deps: [stages/check.py, stages/__init__.py, stages/support,
           rkm/__init__.py, rkm/errors.py]
    params:
      - params.yaml:

  download:
    desc: Store the clean training and test images
    cmd: python -m stages.download
    deps: ["${data.path}",
           stages/download.py, stages/__init__.py, stages/support,
           rkm/__init__.py, rkm/arrays.py, rkm/atomic.py, rkm/data/__init__.py,
           rkm/data/decoding.py, rkm/data/files.py, rkm/data/sources.py, rkm/errors.py,
           rkm/pixels.py]
    params: [dataset, data, "presets.${dataset}.data"]
    outs: ["data/raw/${dataset}/train.npy", "data/raw/${dataset}/test.npy"]

  reference:
    desc: Feature statistics of the test images
    cmd: python -m stages.reference
    deps: ["data/raw/${dataset}/test.npy",
           stages/reference.py, stages/__init__.py, stages/support,
           rkm/__init__.py, rkm/atomic.py, rkm/devices.py, rkm/errors.py, rkm/metrics/__init__.py,
           rkm/metrics/features.py, rkm/metrics/frechet.py, rkm/pixels.py]
    params: [device, evaluate.features, "presets.${dataset}.evaluate.features"]
    outs: [data/reference.npz]

  contaminate:
    desc: Spoil a share of the training images, and add noise to the test images
    cmd: python -m stages.contaminate
    deps: ["data/raw/${dataset}/train.npy", "data/raw/${dataset}/test.npy", "${contaminate.path}",
           stages/contaminate.py, stages/__init__.py, stages/support,
           rkm/__init__.py, rkm/arrays.py, rkm/atomic.py, rkm/data/__init__.py,
           rkm/data/contamination.py, rkm/data/decoding.py, rkm/data/files.py, rkm/data/kinds.py,
           rkm/errors.py, rkm/seeds.py]
    params: [seed, contaminate, "presets.${dataset}.contaminate"]
    outs: [data/train.npy, data/mask.npy, data/noisy_test.npy]

  train:
    foreach: # with the one parameter that is the method's own, or else one that all list
      vae: {own: seed}
      beta_vae: {own: beta_vae.beta}
      gen_rkm: {own: seed}
    do:
      desc: Train a base model with unit weights
      cmd: python -m stages.train ${key}
      deps: [data/train.npy,
             stages/train.py, stages/__init__.py, stages/support,
             rkm/__init__.py, rkm/atomic.py, rkm/checkpoint.py, rkm/devices.py, rkm/errors.py,
             rkm/filters.py, rkm/inference.py, rkm/linalg.py, rkm/models, rkm/networks.py,
             rkm/pixels.py, rkm/progress.py, rkm/seeds.py, rkm/subspace.py, rkm/trained.py,
             rkm/training.py]
      params: [seed, device, model, "presets.${dataset}.model", train, "${item.own}"]
      outs: ["models/base/${key}.safetensors"]

  reweight:
    foreach:
      vae: {base: vae, reads: reweight.epochs}
      beta_vae: {base: beta_vae, reads: reweight.epochs}
      gen_rkm: {base: gen_rkm, reads: reweight.epochs}
      robust: {base: gen_rkm, reads: reweight}
    do:
      desc: Outlier weights and fine-tuning, or as many plain epochs for a baseline
      cmd: python -m stages.reweight ${key}
      deps: [data/train.npy, "models/base/${item.base}.safetensors",
             stages/reweight.py, stages/__init__.py, stages/support,
             rkm/__init__.py, rkm/atomic.py, rkm/checkpoint.py, rkm/detection.py, rkm/devices.py,
             rkm/errors.py, rkm/filters.py, rkm/groups.py, rkm/inference.py, rkm/linalg.py,
             rkm/mcd.py, rkm/mixture.py, rkm/models, rkm/networks.py, rkm/pixel_basis.py,
             rkm/pixels.py, rkm/profile.py, rkm/progress.py, rkm/reweighting.py, rkm/robust.py,
             rkm/scorers.py, rkm/seeds.py, rkm/subspace.py, rkm/trained.py, rkm/training.py]
      params: [seed, device, train.lr, train.batch_size, "${item.reads}"]
      outs:
        - models/${key}.safetensors
        - metrics/loss/${key}.csv: {cache: false}

  generate:
    foreach: &methods [vae, beta_vae, gen_rkm, robust]
    do:
      desc: Samples, reconstructions and denoised images
      cmd: python -m stages.generate ${item}
      deps: ["models/${item}.safetensors", data/noisy_test.npy, "data/raw/${dataset}/test.npy",
             stages/generate.py, stages/__init__.py, stages/support,
             rkm/__init__.py, rkm/atomic.py, rkm/checkpoint.py, rkm/denoising.py, rkm/devices.py,
             rkm/errors.py, rkm/filters.py, rkm/inference.py, rkm/latent.py, rkm/linalg.py,
             rkm/mixture.py, rkm/models, rkm/networks.py, rkm/pixels.py, rkm/progress.py,
             rkm/seeds.py, rkm/subspace.py, rkm/trained.py]
      params: [seed, device, generate, evaluate.samples, evaluate.draws,
               "presets.${dataset}.evaluate.samples", "presets.${dataset}.evaluate.draws"]
      outs: ["results/${item}/images.npz"]

  measure:
    foreach: *methods
    do:
      desc: Fréchet distance of the samples from the test images
      cmd: python -m stages.measure ${item}
      deps: ["results/${item}/images.npz", data/reference.npz,
             stages/measure.py, stages/__init__.py, stages/support,
             rkm/__init__.py, rkm/atomic.py, rkm/devices.py, rkm/errors.py,
             rkm/metrics/__init__.py, rkm/metrics/features.py, rkm/metrics/frechet.py,
             rkm/pixels.py]
      params: [device, evaluate.features, "presets.${dataset}.evaluate.features"]
      outs: ["results/${item}/measures.json"]

  evaluate:
    desc: The summary and the picture
    cmd: python -m stages.evaluate
    deps: [data/mask.npy, data/train.npy, data/noisy_test.npy, "data/raw/${dataset}/test.npy",
           results/vae/images.npz, results/vae/measures.json,
           results/beta_vae/images.npz, results/beta_vae/measures.json,
           results/gen_rkm/images.npz, results/gen_rkm/measures.json,
           results/robust/images.npz, results/robust/measures.json,
           stages/evaluate.py, stages/__init__.py, stages/support,
           rkm/__init__.py, rkm/atomic.py, rkm/errors.py, rkm/figures.py, rkm/metrics/__init__.py,
           rkm/metrics/detection.py, rkm/metrics/pixels.py]
    outs:
      - metrics/samples.png: {cache: false}
    metrics:
      - metrics/summary.json: {cache: false}

plots:
  - reconstruction:
      title: Weighted reconstruction error on the training images
      x: epoch
      y:
        metrics/loss/vae.csv: mse
        metrics/loss/beta_vae.csv: mse
        metrics/loss/gen_rkm.csv: mse
        metrics/loss/robust.csv: mse
  - metrics/samples.png

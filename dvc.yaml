# Each stage lists every folder of `rkm` that it imports from, directly or not, and every parameter
# that shapes its outputs. tests/test_architecture.py checks the code. Of images, networks and
# metrics it lists single files, so that a change there does not rerun training. A folder of
# rkm/plugins is listed only where its files can change the result; stages/unset stands for nothing.
# An output kept in Git is listed under `metrics` or `plots`: under `outs` it would keep its stage
# out of DVC's run cache.
stages:
  check:
    desc: Validate params.yaml before anything else runs, and hash the user's folders
    cmd: python -m stages.check
    always_changed: true # DVC does not see a change behind a link to a folder
    deps: [stages/check.py, stages/__init__.py, stages/support,
           rkm/__init__.py, rkm/datasets, rkm/images, rkm/runtime]
    params:
      - params.yaml:
    outs: [data/rkm-manifests/images.json, data/rkm-manifests/test_images.json,
           data/rkm-manifests/foreign_images.json]

  download:
    desc: Store the clean training and test images, and any outliers and factors
    cmd: python -m stages.download
    deps: ["${data.path}", "${data.test_path}",
           data/rkm-manifests/images.json, data/rkm-manifests/test_images.json,
           stages/download.py, stages/__init__.py, stages/support,
           rkm/__init__.py, rkm/datasets, rkm/detection, rkm/images, rkm/machines,
           rkm/networks/__init__.py, rkm/networks/backbone.py, rkm/networks/hub.py, rkm/numerics,
           rkm/runtime, rkm/scanning]
    params: [dataset, data.path, data.test_path, data.size, data.bit_depth, data.train_size,
             data.test_size, "presets.${dataset}.data"]
    outs: ["data/raw/${dataset}/train.npy", "data/raw/${dataset}/test.npy",
           "data/raw/${dataset}/outliers.npy", "data/raw/${dataset}/factors.npy",
           "data/raw/${dataset}/names.json"]

  leaks:
    desc: List the test images that are copies of training images
    cmd: python -m stages.leaks
    deps: ["data/raw/${dataset}/train.npy", "data/raw/${dataset}/test.npy",
           "data/raw/${dataset}/names.json",
           stages/leaks.py, stages/__init__.py, stages/support,
           rkm/__init__.py, rkm/detection, rkm/images, rkm/machines, rkm/networks/__init__.py,
           rkm/networks/backbone.py, rkm/networks/hub.py, rkm/numerics, rkm/runtime, rkm/scanning]
    params: [dataset]
    outs: [results/leaks.csv]

  decide:
    desc: A person's word on each training image, if there is any
    cmd: python -m stages.decide
    deps: ["${data.decisions}", "data/raw/${dataset}/names.json", data/rkm-manifests/images.json,
           stages/decide.py, stages/__init__.py, stages/support,
           rkm/__init__.py, rkm/datasets, rkm/images, rkm/runtime]
    params: [data.decisions]
    outs: [data/decisions.npy]

  reference:
    desc: Features and statistics of the test images
    cmd: python -m stages.reference
    deps: ["data/raw/${dataset}/test.npy",
           stages/reference.py, stages/__init__.py, stages/support,
           rkm/__init__.py, rkm/images/__init__.py, rkm/images/pixels.py, rkm/metrics/__init__.py,
           rkm/metrics/features.py, rkm/metrics/frechet.py, rkm/metrics/manifold.py,
           rkm/metrics/samples.py, rkm/networks/__init__.py, rkm/networks/hub.py,
           rkm/networks/pretrained.py, rkm/runtime]
    params: [dataset, device, evaluate.features, "presets.${dataset}.evaluate.features",
             data.test_size, "presets.${dataset}.data.test_size"]
    outs: [data/reference.npz]

  contaminate:
    desc: Spoil a share of the training images, and add noise to the test images
    cmd: python -m stages.contaminate
    deps: ["data/raw/${dataset}/train.npy", "data/raw/${dataset}/test.npy",
           "data/raw/${dataset}/outliers.npy", "data/raw/${dataset}/names.json",
           "${data.path}", "${contaminate.path}", data/decisions.npy,
           data/rkm-manifests/images.json, data/rkm-manifests/foreign_images.json,
           stages/contaminate.py, stages/__init__.py, stages/support,
           rkm/__init__.py, rkm/datasets, rkm/images, rkm/plugins/kinds, rkm/runtime]
    params: [seed, contaminate, "presets.${dataset}.contaminate",
             data.train_size, "presets.${dataset}.data.train_size",
             reweight.evidence, "presets.${dataset}.reweight.evidence"]
    outs: [data/train.npy, data/rkm-originals, data/mask.npy, data/held_out.npy,
           data/noisy_test.npy]

  features:
    desc: Find the dirty training images' copies, and scan the images where that is asked for
    cmd: python -m stages.features
    deps: [data/train.npy, data/rkm-originals,
           stages/features.py, stages/__init__.py, stages/support,
           rkm/__init__.py, rkm/datasets, rkm/detection, rkm/images, rkm/machines,
           rkm/networks/__init__.py, rkm/networks/backbone.py, rkm/networks/hub.py, rkm/numerics, rkm/runtime,
           rkm/scanning]
    params: [device, precision, reweight.evidence, "presets.${dataset}.reweight.evidence"]
    outs: [data/scan.safetensors, data/copies.npy]

  train:
    foreach: # with the parameter and the preset that are the method's own, or else shared ones
      vae: {own: seed, preset: train, models: stages/unset}
      beta_vae: {own: beta_vae.beta, preset: train, models: stages/unset}
      gen_rkm: {own: gen_rkm, preset: gen_rkm, models: rkm/plugins/models}
    do:
      desc: Train a base model with unit weights
      cmd: python -m stages.train ${key}
      deps: [data/train.npy, "${item.models}",
             stages/train.py, stages/__init__.py, stages/support,
             rkm/__init__.py, rkm/images/__init__.py, rkm/images/filters.py, rkm/images/pixels.py,
             rkm/models, rkm/networks/__init__.py, rkm/networks/convolutional.py,
             rkm/networks/layers.py, rkm/numerics, rkm/runtime, rkm/training]
      params: [seed, device, precision, model, "presets.${dataset}.model", train,
               "presets.${dataset}.train", "${item.own}", "presets.${dataset}.${item.preset}"]
      outs: ["models/base/${key}.safetensors"]

  reweight:
    foreach:
      vae: {base: vae, reads: reweight.epochs, models: stages/unset,
            schemes: stages/unset, scan: stages/unset, copies: stages/unset, decisions: stages/unset}
      beta_vae: {base: beta_vae, reads: reweight.epochs, models: stages/unset,
                 schemes: stages/unset, scan: stages/unset, copies: stages/unset,
                 decisions: stages/unset}
      gen_rkm: {base: gen_rkm, reads: reweight.epochs, models: rkm/plugins/models,
                schemes: stages/unset, scan: stages/unset, copies: stages/unset,
                decisions: stages/unset}
      robust: {base: gen_rkm, reads: reweight, models: rkm/plugins/models,
               schemes: rkm/plugins/schemes, scan: data/scan.safetensors,
               copies: data/copies.npy, decisions: data/decisions.npy}
    do:
      desc: Outlier weights and fine-tuning, or as many plain epochs for a baseline
      cmd: python -m stages.reweight ${key}
      deps: [data/train.npy, "models/base/${item.base}.safetensors", "${item.scan}",
             "${item.copies}", "${item.decisions}", "${item.models}", "${item.schemes}",
             stages/reweight.py, stages/__init__.py, stages/support,
             rkm/__init__.py, rkm/detection, rkm/images/__init__.py, rkm/images/filters.py,
             rkm/images/pixels.py, rkm/models, rkm/networks/__init__.py,
             rkm/networks/convolutional.py, rkm/networks/layers.py, rkm/numerics, rkm/reweighting,
             rkm/runtime, rkm/training]
      params: [seed, device, precision, train.lr, train.batch_size, reweight.lr_decay,
               "${item.reads}",
               "presets.${dataset}.train.lr", "presets.${dataset}.train.batch_size",
               "presets.${dataset}.reweight.lr_decay", "presets.${dataset}.${item.reads}"]
      outs: ["models/${key}.safetensors"]
      plots:
        - metrics/loss/${key}.csv: {cache: false, x: epoch, y: mse, title: "${key}"}

  explain:
    desc: The table of the training images, with score, weight, flag and reason
    cmd: python -m stages.explain
    deps: [models/robust.safetensors, data/train.npy, data/rkm-originals,
           "data/raw/${dataset}/names.json", data/decisions.npy,
           stages/explain.py, stages/__init__.py, stages/support,
           rkm/__init__.py, rkm/datasets, rkm/detection, rkm/estimators, rkm/generation, rkm/images,
           rkm/legacy, rkm/machines, rkm/models, rkm/networks, rkm/numerics, rkm/plugins/models,
           rkm/plugins/schemes, rkm/reweighting, rkm/runtime, rkm/scanning, rkm/training]
    params: [device, precision]
    outs: [results/images.csv]

  detail:
    foreach: &methods
      vae: {models: stages/unset}
      beta_vae: {models: stages/unset}
      gen_rkm: {models: rkm/plugins/models}
      robust: {models: rkm/plugins/models}
    do:
      desc: Train a network that adds detail to the samples, where that is asked for
      cmd: python -m stages.detail ${key}
      deps: [data/train.npy, "models/${key}.safetensors", "${item.models}",
             stages/detail.py, stages/__init__.py, stages/support,
             rkm/__init__.py, rkm/generation, rkm/images/__init__.py, rkm/images/filters.py,
             rkm/images/pixels.py, rkm/models, rkm/networks/__init__.py,
             rkm/networks/convolutional.py, rkm/networks/layers.py, rkm/networks/unet.py,
             rkm/numerics, rkm/runtime, rkm/training]
      params: [seed, device, precision, detail]
      outs: ["models/detailed/${key}.safetensors"]

  generate:
    foreach: *methods
    do:
      desc: Samples, reconstructions, denoised images, traversals and codes
      cmd: python -m stages.generate ${key}
      deps: ["models/${key}.safetensors", "models/detailed/${key}.safetensors", "${item.models}",
             data/noisy_test.npy, "data/raw/${dataset}/test.npy",
             stages/generate.py, stages/__init__.py, stages/support,
             rkm/__init__.py, rkm/generation, rkm/images/__init__.py, rkm/images/filters.py,
             rkm/images/pixels.py, rkm/models, rkm/networks/__init__.py,
             rkm/networks/convolutional.py, rkm/networks/layers.py, rkm/networks/unet.py,
             rkm/numerics, rkm/runtime, rkm/training]
      params: [seed, device, detail.enabled, generate, evaluate.samples, evaluate.draws,
               "presets.${dataset}.evaluate.samples", "presets.${dataset}.evaluate.draws"]
      outs: ["results/${key}/images.npz"]

  measure:
    foreach: *methods
    do:
      desc: Fréchet distance, precision and recall of the samples
      cmd: python -m stages.measure ${key}
      deps: ["results/${key}/images.npz", data/reference.npz,
             stages/measure.py, stages/__init__.py, stages/support,
             rkm/__init__.py, rkm/images/__init__.py, rkm/images/pixels.py, rkm/metrics/__init__.py,
             rkm/metrics/features.py, rkm/metrics/frechet.py, rkm/metrics/manifold.py,
             rkm/metrics/samples.py, rkm/networks/__init__.py, rkm/networks/hub.py,
             rkm/networks/pretrained.py, rkm/runtime]
      params: [device, evaluate.features, "presets.${dataset}.evaluate.features"]
      outs: ["results/${key}/measures.json"]

  evaluate:
    desc: The summary of all metrics
    cmd: python -m stages.evaluate
    deps: [data/mask.npy, "${data.truth}", "data/raw/${dataset}/names.json", data/train.npy,
           "data/raw/${dataset}/test.npy", "data/raw/${dataset}/factors.npy",
           data/decisions.npy, data/held_out.npy,
           results/vae/images.npz, results/vae/measures.json,
           results/beta_vae/images.npz, results/beta_vae/measures.json,
           results/gen_rkm/images.npz, results/gen_rkm/measures.json,
           results/robust/images.npz, results/robust/measures.json,
           stages/evaluate.py, stages/__init__.py, stages/support,
           rkm/__init__.py, rkm/datasets, rkm/images, rkm/metrics, rkm/plugins/metrics,
           rkm/runtime]
    params: [seed, data.truth, evaluate, "presets.${dataset}.evaluate"]
    metrics:
      - metrics/summary.json: {cache: false}

  figures:
    desc: The latent map, samples, denoising rows and traversals
    cmd: python -m stages.figures
    deps: [data/mask.npy, "${data.truth}", "data/raw/${dataset}/names.json",
           data/noisy_test.npy, "data/raw/${dataset}/test.npy",
           data/decisions.npy, data/held_out.npy,
           results/vae/images.npz, results/beta_vae/images.npz,
           results/gen_rkm/images.npz, results/robust/images.npz,
           stages/figures.py, stages/__init__.py, stages/support,
           rkm/__init__.py, rkm/datasets, rkm/figures, rkm/images, rkm/runtime]
    params: [dataset, data.truth]
    outs: [results/figures, results/excerpt.npz]
    plots:
      - metrics/samples.png: {cache: false}

plots:
  - reconstruction:
      title: Weighted reconstruction error on the training images
      x: epoch
      y:
        metrics/loss/vae.csv: mse
        metrics/loss/beta_vae.csv: mse
        metrics/loss/gen_rkm.csv: mse
        metrics/loss/robust.csv: mse
  - results/figures

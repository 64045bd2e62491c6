# download → contaminate → train → reweight → generate → evaluate
#
# The baselines branch off after `train`, so that a change to the robust method leaves them alone.
# A value marked `&name` is used again as `*name`. docs/pipeline.md describes each stage.
stages:
  check:
    desc: Validate params.yaml, and hash the user's own files for the other stages to depend on
    cmd: python -m stages.check
    always_changed: true
    outs: [data/rkm-manifests]

  # ---- 1. Download ----
  download:
    desc: Store the clean training and test images
    cmd: python -m stages.download
    deps: [data/rkm-manifests/images.json, data/rkm-manifests/truth.json,
           stages/download.py, stages/support, rkm]
    params: [data.size, data.bit_depth, data.train_size, data.test_size,
             &preset "presets.${dataset}"]
    outs: [&split "data/raw/${dataset}/split.npz"]

  reference:
    desc: Take the test images' features, and list those that are copies of training images
    cmd: python -m stages.reference
    deps: [*split, stages/reference.py, stages/support, rkm]
    params: [device, data.test_size, evaluate.features, *preset]
    outs: [data/reference.npz, results/leaks.csv]

  # ---- 2. Contaminate ----
  contaminate:
    desc: Corrupt a share of the training images, and add noise to the test images
    cmd: python -m stages.contaminate
    deps: [*split, data/rkm-manifests/images.json, data/rkm-manifests/contaminate.json,
           stages/contaminate.py, stages/support, plugins/corruptions, rkm]
    params: [seed, contaminate, data.train_size, reweight.evidence, *preset]
    outs: [data/train.npy, data/rkm-originals, data/test.npz, data/mask.npy]

  # ---- 3. Train ----
  train:
    desc: Train the base models, in which all images count alike
    cmd: python -m stages.train
    deps: [data/train.npy,
           stages/train.py, stages/support, plugins/models,
           rkm/genrkm, rkm/training, rkm/nn, rkm/numerics, rkm/io, rkm/utils]
    params: [seed, device, precision, model, train, gen_rkm, beta_vae, *preset]
    outs: [models/base/vae.safetensors, models/base/beta_vae.safetensors,
           models/base/gen_rkm.safetensors,
           models/snapshots/base/vae.safetensors, models/snapshots/base/beta_vae.safetensors,
           models/snapshots/base/gen_rkm.safetensors]

  # ---- 4. Reweight ----
  reweight:
    desc: Find the outliers, and fine-tune Gen-RKM with their weights lowered
    cmd: python -m stages.reweight
    deps: [data/train.npy, data/rkm-originals, models/base/gen_rkm.safetensors,
           stages/reweight.py, stages/support, plugins/models, plugins/schemes,
           rkm/genrkm, rkm/training, rkm/nn, rkm/numerics, rkm/io, rkm/utils,
           rkm/scan, rkm/machines, rkm/corruptions, rkm/legacy]
    params: [seed, device, precision, train, reweight, detail, *preset]
    outs: [models/robust.safetensors, models/snapshots/robust.safetensors, results/images.csv]
    plots:
      - metrics/loss/robust.csv: &curve {cache: false, x: epoch, y: mse}

  baselines:
    desc: Train the base models for as many more epochs, without weights
    cmd: python -m stages.baselines
    deps: [data/train.npy, models/base,
           stages/baselines.py, stages/support, plugins/models,
           rkm/genrkm, rkm/training, rkm/nn, rkm/numerics, rkm/io, rkm/utils,
           rkm/scan, rkm/machines, rkm/corruptions, rkm/legacy]
    params: [seed, device, precision, train, reweight.epochs, reweight.lr_decay, detail, *preset]
    outs: [models/vae.safetensors, models/snapshots/vae.safetensors,
           models/beta_vae.safetensors, models/snapshots/beta_vae.safetensors,
           models/gen_rkm.safetensors, models/snapshots/gen_rkm.safetensors]
    plots:
      - metrics/loss/vae.csv: *curve
      - metrics/loss/beta_vae.csv: *curve
      - metrics/loss/gen_rkm.csv: *curve

  # ---- 5. Generate ----
  generate:
    desc: Sample and denoise with the robust model, and compare its samples with the test images
    cmd: python -m stages.generate robust
    deps: [models/robust.safetensors, models/snapshots/robust.safetensors,
           models/base/gen_rkm.safetensors, models/snapshots/base/gen_rkm.safetensors,
           data/train.npy, data/test.npz, data/reference.npz,
           stages/generate.py, stages/held_out.py, stages/support, plugins/models, rkm]
    params: &generating [seed, device, precision, generate,
                         evaluate.features, evaluate.samples, evaluate.draws, *preset]
    outs: [results/robust/images.npz, results/robust/measures.json]
    plots:
      - metrics/held_out/robust.csv: *curve

  generate_baselines:
    desc: Do the same with the baselines
    cmd: python -m stages.generate vae beta_vae gen_rkm
    deps: [models/vae.safetensors, models/snapshots/vae.safetensors,
           models/beta_vae.safetensors, models/snapshots/beta_vae.safetensors,
           models/gen_rkm.safetensors, models/snapshots/gen_rkm.safetensors,
           models/base, models/snapshots/base, data/train.npy, data/test.npz, data/reference.npz,
           stages/generate.py, stages/held_out.py, stages/support, plugins/models, rkm]
    params: *generating
    outs: [results/vae/images.npz, results/vae/measures.json,
           results/beta_vae/images.npz, results/beta_vae/measures.json,
           results/gen_rkm/images.npz, results/gen_rkm/measures.json]
    plots:
      - metrics/held_out/vae.csv: *curve
      - metrics/held_out/beta_vae.csv: *curve
      - metrics/held_out/gen_rkm.csv: *curve

  # ---- 6. Evaluate ----
  evaluate:
    desc: Compare all methods with the truth, and draw the figures
    cmd: python -m stages.evaluate
    deps: [results/robust, results/vae, results/beta_vae, results/gen_rkm,
           metrics/loss, metrics/held_out,
           *split, data/train.npy, data/rkm-originals, data/test.npz,
           data/mask.npy, data/rkm-manifests/truth.json,
           stages, plugins/metrics, rkm]
    params: [seed, evaluate, *preset]
    outs: [results/figures, results/pdf, results/excerpt.npz]
    metrics:
      - metrics/summary.json: {cache: false}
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
  - held_out:
      title: Reconstruction error on clean held-out images
      x: epoch
      y:
        metrics/held_out/vae.csv: mse
        metrics/held_out/beta_vae.csv: mse
        metrics/held_out/gen_rkm.csv: mse
        metrics/held_out/robust.csv: mse
  - results/figures

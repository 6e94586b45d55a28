# Train a generator on a cohort, over an existing model's template.
#   python -m monai.bundle run training --config_file train.yaml --data INPUT --output_dir MODEL
# adds it to MODEL. With --model M, the template is M's and the output folder is a new model.
# The keys mean what `hndf-med train --help` says, and a null leaves the default. A component's fields, which
# hndf_med/settings.py describes, are set as in --diffusion::channels 32,64,64.

imports:
  - $from hndf_med import settings

data: ???
output_dir: ???
model: "@output_dir"
seed: null
device: null
overwrite: null

# The model whose template the triplanes deform.
representation:
  _target_: hndf_med.bundle.checked
  of: hndf_med.bundle.steps.named_model
  model: "@model"
  device: "@device"

diffusion:
  _target_: hndf_med.bundle.checked
  of: hndf_med.settings.DiffusionSettings
  channels: null
  timesteps: null
  most_modes: null
  epochs: null
  batch: null
  learning_rate: null

scheduler:
  _target_: hndf_med.generation.inferer.ArcScheduler
  num_train_timesteps: $@diffusion.timesteps
  schedule: even_angles

inferer:
  _target_: hndf_med.generation.inferer.ArcInferer
  scheduler: "@scheduler"

# The network. Training keeps its UNet, and finds the other sizes from the model and the cohort.
organ_def:
  _target_: hndf_med.model.network.untrained_organ
  architecture:
    _target_: hndf_med.settings.Architecture
  half_extent: [0.9528646440768487, 0.4020559591404058, 0.24558692734344656]
  edge: 0.022163134181336593
  scaffold_vertices: 1000
  genus: 0
  sdf_resolution: 96
  modes: 20
  landmark_points: []
  guide: false
  inspector: true

unet:
  _target_: monai.networks.nets.DiffusionModelUNet
  _mode_: callable # its input and output channels are the denoiser's to give
  spatial_dims: 2
  channels: $@diffusion.channels
  attention_levels: $[False] * len(@diffusion.channels)
  num_res_blocks: 1
  norm_num_groups: 4
  num_head_channels: $@diffusion.channels[-1]

modes: 128

network_def:
  _target_: hndf_med.generation.generator.Generator
  model: $@organ_def.organ
  modes: "@modes"
  unet: $@unet.keywords
  inferer: "@inferer"

# Each case is a mask, a closed mesh or a preprocessed file. Transforms of masks go between the first two steps.
label: null
side: null
flip: null
input_space: null
split: training

choice:
  _target_: hndf_med.bundle.checked
  of: hndf_med.bundle.steps.choice
  label: "@label"
  organs: $@representation.organ_names
  side: "@side"
  flip: "@flip"
  input_space: "@input_space"

preprocessing:
  _target_: Compose
  transforms:
    - _target_: hndf_med.transforms.LoadOrgand
      keys: label
      labels: $@choice.shared.labels
      organ: $@choice.shared.organ
      side: $@choice.shared.side
      flip: $@choice.shared.flip
      input_space: $@choice.shared.input_space
      stored_samples: true
    - _target_: hndf_med.transforms.CleanMaskd
      keys: label
    - _target_: hndf_med.transforms.ExtractSurfaced
      keys: label
    - _target_: hndf_med.transforms.SampleNearSurfaced
      keys: label
      count: $settings.SampleSettings.near
      seed: $settings.SampleSettings.seed
    - _target_: hndf_med.transforms.SampleGridd
      keys: label
      size: $settings.SampleSettings.grid

datalist:
  _target_: hndf_med.bundle.checked
  of: hndf_med.bundle.steps.datalist
  inputs: "@data"
  choice: "@choice"
  split: "@split"

dataset:
  _target_: Dataset
  data: "@datalist"
  transform: "@preprocessing"

initialize:
  - _target_: hndf_med.bundle.check_overrides

training:
  _target_: hndf_med.bundle.run
  job: train_diffusion
  dataset: "@dataset"
  choice: "@choice"
  model: "@representation"
  network: "@network_def"
  inferer: "@inferer"
  out: "@output_dir"
  diffusion: "@diffusion"
  seed: "@seed"
  device: "@device"
  overwrite: "@overwrite"

run: "@training"

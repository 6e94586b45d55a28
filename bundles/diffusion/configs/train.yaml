# Train a generator on a cohort, over an existing model's template.
#   python -m monai.bundle run training --config_file train.yaml --data INPUT --output_dir MODEL
# adds it to MODEL. With --model M, the template is M's and the output folder is a new model.
# The keys mean what `hndf-med train --help` says. A component's fields, which hndf_med/settings.py describes, are set
# as in --diffusion::channels 32,64,64.

imports:
  - $from hndf_med import settings

data: ???
output_dir: ???
model: "@output_dir"
seed: null
device: null
overwrite: null

# Preprocessing: choose labels, crop, clean, and extract the surface.
label: null
split: null
side: null
flip: null

# MONAI's DiffusionModelUNet and DDPMScheduler are built from these, to the size of the model's triplanes.
diffusion:
  _target_: hndf_med.settings.DiffusionSettings
  channels: $settings.DiffusionSettings.channels
  timesteps: $settings.DiffusionSettings.timesteps
  most_modes: $settings.DiffusionSettings.most_modes
  epochs: $settings.DiffusionSettings.epochs
  learning_rate: $settings.DiffusionSettings.learning_rate

initialize:
  - _target_: hndf_med.bundle.check_overrides

training:
  _target_: hndf_med.bundle.run # a null leaves the job's own default
  job: train
  inputs: "@data"
  out: "@output_dir"
  from_: "@model"
  label: "@label"
  split: "@split"
  side: "@side"
  flip: "@flip"
  seed: "@seed"
  device: "@device"
  overwrite: "@overwrite"
  diffusion: "@diffusion"

run: "@training"

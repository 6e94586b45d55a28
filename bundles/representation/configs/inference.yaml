# Fit the template to each case, giving meshes in correspondence.
#   python -m monai.bundle run registration --config_file inference.yaml --data INPUT --output_dir DIR
# The keys mean what `hndf-med register --help` says, and a null leaves the default. A component's fields, which
# hndf_med/settings.py describes, are set as in --hybrid::steps 200.

imports:
  - $from hndf_med.bundle import find_root
  - $from hndf_med import settings

bundle_root: $find_root('hndf_med_representation')
model: "@bundle_root"
data: ???
output_dir: ???
landmarks: null
vertices: null
device: null
overwrite: null

# The network, at the sizes of models/model.pt. The weights of another model bring their own sizes.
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

network_def:
  _target_: hndf_med.Model
  organs: ["@organ_def"]

network:
  _target_: hndf_med.bundle.checked
  of: hndf_med.bundle.with_weights
  network: "@network_def"
  model: "@model"
  device: "@device"

# Each case is a mask, a closed mesh or a preprocessed file. Transforms of masks go between the first two steps.
label: null
ignore: null
side: null
flip: null
input_space: null
split: all

choice:
  _target_: hndf_med.bundle.checked
  of: hndf_med.bundle.steps.choice
  label: "@label"
  ignore: "@ignore"
  organs: $@network.organ_names
  side: "@side"
  flip: "@flip"
  input_space: "@input_space"

preprocessing:
  _target_: Compose
  transforms:
    - _target_: hndf_med.transforms.LoadOrgand
      keys: label
      labels: $@choice.shared.labels
      ignore: $@choice.shared.ignore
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
      _disabled_: $not @fit.hybrid.steps # only hybrid supervision reads SDF samples
      keys: label
      count: $settings.SampleSettings.near
      seed: $settings.SampleSettings.seed
    - _target_: hndf_med.transforms.SampleGridd
      _disabled_: $not @fit.hybrid.steps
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

# A patient's triplanes are fitted under the network's fixed decoders.
situs_inversus: null
repair: null

hybrid:
  _target_: hndf_med.bundle.checked
  of: hndf_med.settings.HybridSettings
  steps: null
  jacobian: null
  deformation: null

fit:
  _target_: hndf_med.bundle.checked
  of: hndf_med.settings.FitSettings
  hybrid: "@hybrid"
  levels: null
  repair: "@repair"

inferer:
  _target_: hndf_med.bundle.checked
  of: hndf_med.transforms.inferers.RegistrationInferer
  fit: "@fit"
  situs_inversus: "@situs_inversus"

# What is written beside each mesh.
format: null
space: null
masks: null
fields: null
particles: null
implicit: null
report: null
tetrahedra: null
element_mm: null
quadratic: null
regions: null
labels_from: null
images_from: null

volume:
  _target_: hndf_med.bundle.checked
  of: hndf_med.jobs.tetrahedra_files.TetrahedraRequest
  tetrahedra: "@tetrahedra"
  element_mm: "@element_mm"
  quadratic: "@quadratic"
  regions: "@regions"
  labels_from: "@labels_from"
  images_from: "@images_from"

outputs:
  _target_: hndf_med.bundle.checked
  of: hndf_med.jobs.register_cases.Outputs
  format: "@format"
  space: "@space"
  masks: "@masks"
  fields: "@fields"
  particles: "@particles"
  implicit: "@implicit"
  report: "@report"
  volume: "@volume"

initialize:
  - _target_: hndf_med.bundle.check_overrides

registration:
  _target_: hndf_med.bundle.run
  job: register_dataset
  dataset: "@dataset"
  choice: "@choice"
  network: "@network"
  inferer: "@inferer"
  outputs: "@outputs"
  out: "@output_dir"
  landmarks: "@landmarks"
  vertices: "@vertices"
  overwrite: "@overwrite"

run: "@registration"

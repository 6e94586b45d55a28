# Make synthetic organs: triplanes by diffusion, and then the template deformed by them.
#   python -m monai.bundle run generation --config_file inference.yaml --count 20 --output_dir DIR
# The keys mean what `hndf-med generate --help` says, and a null leaves the default.

imports:
  - $from hndf_med.bundle import find_root

bundle_root: $find_root('hndf_med_diffusion')
model: pancreas
generator_file: $@bundle_root + '/models/model.pt' if @model == 'pancreas' else None
output_dir: ???
count: null
seed: null
volume_ml: null
like: null
strength: null
morph_to: null
label: null
spacing_mm: null
vertices: null
format: null
space: null
tetrahedra: null
element_mm: null
quadratic: null
regions: null
report: null
overwrite: null
device: null

# The model whose template the triplanes deform.
representation:
  _target_: hndf_med.bundle.checked
  of: hndf_med.bundle.steps.named_model
  model: "@model"
  device: "@device"

# The network, at the sizes of this bundle's generator. The weights of another model's bring their own sizes.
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
  channels: [32, 32, 32]
  attention_levels: [false, false, false]
  num_res_blocks: 1
  norm_num_groups: 4
  num_head_channels: 32

modes: 128

network_def:
  _target_: hndf_med.generation.generator.Generator
  model: $@organ_def.organ
  modes: "@modes"
  unet: $@unet.keywords

network:
  _target_: hndf_med.bundle.checked
  of: hndf_med.bundle.with_generator_weights
  network: "@network_def"
  model: "@representation"
  file: "@generator_file"

scheduler:
  _target_: hndf_med.generation.inferer.ArcScheduler
  num_train_timesteps: $@network.noise['timesteps']
  schedule: $@network.noise['schedule']

inferer:
  _target_: hndf_med.generation.inferer.ArcInferer
  scheduler: "@scheduler"

sampler:
  _target_: hndf_med.bundle.steps.generating_model
  model: "@representation"
  network: "@network"
  inferer: "@inferer"

initialize:
  - _target_: hndf_med.bundle.check_overrides

generation:
  _target_: hndf_med.bundle.run
  job: generate
  model: "@sampler"
  out: "@output_dir"
  count: "@count"
  seed: "@seed"
  volume_ml: "@volume_ml"
  like: "@like"
  strength: "@strength"
  morph_to: "@morph_to"
  label: "@label"
  spacing_mm: "@spacing_mm"
  vertices: "@vertices"
  format: "@format"
  space: "@space"
  tetrahedra: "@tetrahedra"
  element_mm: "@element_mm"
  quadratic: "@quadratic"
  regions: "@regions"
  report: "@report"
  overwrite: "@overwrite"

run: "@generation"

# Make synthetic organs: triplanes by diffusion, and then the template deformed by them.
#   python -m monai.bundle run generation --config_file inference.yaml --count 20 --output_dir DIR
# The keys mean what `hndf-med generate --help` says.

imports:
  - $from hndf_med import load_model
  - $from hndf_med.generation.generator import load_generator

output_dir: ???
model: pancreas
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
report: null
device: null
overwrite: null

# The model's DiffusionModelUNet, with its weights, for looking into. The job loads its own.
network_def: $load_model(@model).sampler.generator.unet

initialize:
  - _target_: hndf_med.bundle.check_overrides

generation:
  _target_: hndf_med.bundle.run # a null leaves the job's own default
  job: generate
  out: "@output_dir"
  model: "@model"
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
  report: "@report"
  device: "@device"
  overwrite: "@overwrite"

run: "@generation"

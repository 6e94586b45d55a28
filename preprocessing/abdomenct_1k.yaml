# AbdomenCT-1K livers or pancreases. Lists your download in OUT/manifest.json, and keeps the sound cases.
#   python -m monai.bundle run --config_file preprocessing/abdomenct_1k.yaml --data MASKS --output_dir OUT --organ liver

imports:
  - $import os
  - $import sys

data: ???
output_dir: ???
organ: ??? # liver or pancreas
split: training
test_share: 0.0
overwrite: false
bundle_root: $os.path.dirname(os.path.abspath(sys.path[1])) # above this folder, which MONAI puts on the path

# The paper keeps 573 livers and 693 pancreases after filtering, by rules that its main text does not give.
# These rules are ours: no warning (cut off, in pieces, placeholder spacing), a plausible volume, and thin enough slices.
volume_ml: $[600, 4000] if 'liver' in @organ else [20, 250]
max_spacing_mm: 5.0

manifest:
  _target_: hndf_med.bundle.run
  job: manifest
  data: "@data"
  out: $str(@output_dir) + '/manifest.json'
  label: "@organ"
  test_share: "@test_share"
  about: $@bundle_root + '/data_manifests/abdomenct_1k.json'
  overwrite: "@overwrite"

transform:
  _target_: Compose
  transforms:
    - {_target_: hndf_med.transforms.LoadOrgand, keys: label} # takes the manifest's organ_labels
    - {_target_: hndf_med.transforms.CleanMaskd, keys: label}
    - {_target_: hndf_med.transforms.ExtractSurfaced, keys: label}
    - _target_: hndf_med.transforms.CheckShaped
      keys: label
      volume_ml: "@volume_ml"
      max_spacing_mm: "@max_spacing_mm"
    - {_target_: hndf_med.transforms.NormalizeSurfaced, keys: label}
    - {_target_: hndf_med.transforms.SampleNearSurfaced, keys: label}
    - {_target_: hndf_med.transforms.SampleGridd, keys: label}

initialize:
  - _target_: hndf_med.bundle.check_overrides
run:
  - _target_: hndf_med.bundle.run
    job: recipe
    transform: "@transform"
    manifest: "@manifest"
    out: "@output_dir"
    split: "@split"
    keep_warned: false
    overwrite: "@overwrite"

"""Tell from their names when files are the organs of one patient, and not several patients."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from hndf_med.io.cases import case_name, organ_files
from hndf_med.io.labels import name_key

ORGANS_SUBFOLDER = "segmentations"  # TotalSegmentator's <case>/segmentations/<organ>.nii.gz

_SURE_ORGANS = 3  # with this many, a folder is one patient's whatever else lies in it
_SIDES = ("left", "right")
_PAIRED = ("kidney", "adrenal gland", "lung", "hip", "femur", "humerus", "scapula", "clavicula", "hippocampus")
_ORGANS = {
    *("liver", "pancreas", "spleen", "stomach", "gallbladder", "duodenum", "small bowel", "colon", "esophagus"),
    *("heart", "aorta", "inferior vena cava", "portal vein and splenic vein", "trachea", "thyroid gland"),
    *("urinary bladder", "bladder", "prostate", "uterus", "rectum", "brain", "skull", "sacrum", "spinal cord"),
    *_PAIRED,
    *(f"{organ} {side}" for organ in _PAIRED for side in _SIDES),
    *(f"{side} {organ}" for organ in _PAIRED for side in _SIDES),
}
_ANATOMY_WORDS = {word for organ in _ORGANS for word in organ.split()} | {
    *("tumor", "tumour", "cancer", "lesion", "lesions", "cyst", "mass", "duct", "vessel", "vessels", "artery"),
    *("pancreatic", "hepatic", "bile", "common", "postcava", "upper", "middle", "lower", "lobe", "body"),
}
_SCAN_WORDS = {"ct", "mr", "mri", "pet", "scan", "image", "img", "imaging", "volume", "t1", "t2", "t1w", "t2w"}
_COLLECTIONS = {"masks", "mask", "labels", "label", "seg", "segs", "segmentation", "data", "predictions"}


class PatientFolders:
    """Knows common organs' names, and the `wanted` ones: those of the organs that the user asks for."""

    def __init__(self, wanted: Collection[str]) -> None:
        self._wanted = set(wanted)
        self._organs = _ORGANS | self._wanted
        longest_first = sorted(self._organs, key=len, reverse=True)
        self._mention = re.compile(rf"\b({'|'.join(map(re.escape, longest_first))})\b")

    def is_organ(self, file: Path) -> bool:
        """Whether a file is named after an organ, and so not after a patient."""
        return _key(file) in self._organs

    def holds_many_organs(self, folder: Path) -> bool:
        """Whether a folder is one patient's beyond doubt, so that nothing else in or beside it is a case."""
        if not folder.is_dir():
            return False
        needed = 1 if folder.resolve().name == ORGANS_SUBFOLDER else _SURE_ORGANS
        return len(self._organs & organ_files(folder).keys()) >= needed

    def few_organs(self, folder: Path, masks: Sequence[Path]) -> Path | None:
        """The input that `masks` make up, if they are an organ or two of one patient, and perhaps the scan.

        It is the folder. But a lone mask stands for itself, so that labels can still be chosen within it.
        """
        folder_words = set(name_key(folder.resolve().name).split())
        drawn = {_key(file): file for file in masks if not _is_scan(_key(file), folder_words)}
        is_anatomy = all(name in self._organs or set(name.split()) <= _ANATOMY_WORDS for name in drawn)
        if not is_anatomy or self._organs.isdisjoint(drawn):
            return None

        lacks_wanted = self._wanted & _ORGANS and self._wanted.isdisjoint(drawn)
        return folder if len(drawn) > 1 or lacks_wanted else next(iter(drawn.values()))

    def without_other_organs(self, files: Sequence[Path]) -> list[Path]:
        """Leave out p1_spleen.stl when the pancreas is wanted, and p1_pancreas.stl lies beside it."""
        mentions = {file: self._mention.search(_key(file)) for file in files}
        patients = {file: self._mention.sub("", _key(file), count=1) for file, found in mentions.items() if found}
        wanted = {file for file, found in mentions.items() if found and found[0] in self._wanted}
        covered = {patients[file] for file in wanted}
        return [file for file in files if file in wanted or patients.get(file) not in covered]

    def patient_name(self, path: Path, *, is_alone: bool = False) -> str | None:
        """The name of the patient's folder, for that folder or an organ's file in it. None for any other file.

        A file `is_alone` when `few_organs` gave it.
        """
        folder = (path if path.is_dir() else path.parent).resolve()
        if folder.name == ORGANS_SUBFOLDER:
            return folder.parent.name if path.is_dir() or self.is_organ(path) else None
        return folder.name if path.is_dir() or (is_alone and folder.name.lower() not in _COLLECTIONS) else None


def _key(file: Path) -> str:
    return name_key(case_name(file))


def _is_scan(name: str, folder_words: set[str]) -> bool:
    words = set(name.split())
    return bool(words & _SCAN_WORDS) and words <= _SCAN_WORDS | folder_words

"""Score a model's generator beside simpler ones made from the same cohort.

    python benchmarks/generation.py REGISTERED_TRAIN REGISTERED_TEST --model M --out DIR [--seed 0]

Both folders come from `hndf-med register` with M. The sets are:

    diffusion   hndf-med generate
    no_unet     the same generator with its UNet silenced: its Gaussian alone
    gaussian    the Gaussian with the cohort's own covariance over the triplanes, rotation and volume
    pca         the same over the vertices, which is the classical shape model
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation

import hndf_med
from hndf_med.generation.latent import Latent
from hndf_med.geometry.spaces import affine_from
from hndf_med.geometry.surface import Surface
from hndf_med.io.meshes import write_mesh
from hndf_med.model.warp import Warp
from hndf_med.model.weights import load_organ_model
from hndf_med.registration.untangle import untangle
from hndf_med.threads import one_thread_each, parallel_map


def mixture(rng: np.random.Generator, count: int) -> np.ndarray:
    """Weights under which a sum of the cohort's members has the cohort's mean and covariance."""
    weights = rng.normal(size=count) / np.sqrt(count - 1)
    return weights - weights.mean() + 1 / count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    model, train = load_organ_model(args.model), hndf_med.RegisteredFolder(args.train)
    count, sound = (
        len(hndf_med.RegisteredFolder(args.test).cases),
        [r["case"] for r in train.summary if r["status"] == "ok"],
    )
    warps = [train.warp(case) for case in sound]
    latents = [Latent.of(warp, train.surface(case)) for warp, case in zip(warps, sound, strict=True)]
    vertices = np.stack([train.surface(case).vertices for case in sound])
    stages = [torch.stack(planes) for planes in zip(*(warp.code for warp in warps), strict=True)]
    silenced = hndf_med.load_model(args.model).sampler.generator
    for weights in silenced.unet.get_submodule("out").parameters():
        weights.zero_()

    def gaussian(rng: np.random.Generator) -> Surface:
        weights = mixture(rng, len(sound))
        code = [torch.tensordot(torch.tensor(weights).float(), planes, 1) for planes in stages]
        rotation, log_volume = weights @ [x.rotation for x in latents], weights @ [x.log_volume for x in latents]
        shape = Warp(
            model, code, affine_from(Rotation.from_rotvec(rotation).as_matrix(), np.zeros(3)), (8, 8, 16)
        ).surface()
        return shape.with_vertices(shape.vertices * np.cbrt(1000 * np.exp(log_volume) / shape.volume))

    baselines: dict[str, Callable[[np.random.Generator], Surface]] = {
        "no_unet": lambda rng: untangle(silenced.draw(rng).warp(model))[1],
        "gaussian": gaussian,
        "pca": lambda rng: model.template.with_vertices(
            np.tensordot(mixture(rng, len(sound)), vertices - vertices.mean(1, keepdims=True), 1)
        ),
    }

    def write(name: str, number: int) -> None:
        write_mesh(args.out / name / f"{number}.vtp", baselines[name](np.random.default_rng([args.seed, number])))

    hndf_med.generate(model=args.model, count=count, seed=args.seed, out=args.out / "diffusion")
    with one_thread_each():
        for name in baselines:
            list(parallel_map(partial(write, name), range(count)))
    sets = [args.out / name for name in ("diffusion", *baselines)]
    hndf_med.evaluate_generated(sets, real=args.test, train=args.train, out=args.out / "scores", seed=args.seed)
    print((args.out / "scores/scores.csv").read_text())


if __name__ == "__main__":
    main()

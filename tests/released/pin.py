"""Pin a release: `python tests/released/pin.py CHECKOUT NAME` fills tests/released/NAME with its code.

It writes small simulated files of every format, the release's answers for each, and its interface. A file
that is there already is kept as it is. Never run it on an old folder with newer code.
"""

# ruff: noqa: E402
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

HERE = Path(__file__).resolve().parent
checkout, folder = Path(sys.argv[1]).resolve(), HERE / sys.argv[2]
sys.path[0] = str(checkout)

import gymnasium
import h5py
import numpy as np
from msgspec import structs

import robodyn

sys.path[0] = str(HERE.parents[1])  # the release's package, but today's questions
from tests.released import interface, questions, simulated

LAYOUT = """version = 1
t = "clock"
q = "encoder_*"
qd = "[3:5]"
qdd = ["change_a", "change_b"]
tau = ["amp"]
time_unit = "ms"
position_unit = ["mm", "deg"]
scale.tau = 0.5
gain = 12.5
joint_names = ["cart", "pole"]
joint_types = ["prismatic", "revolute"]
actuated = [true, false]
episode_rows = 60
cutoff = 6
hold = true
delay = 0.01
gap = 0.5
"""
CARTPOLE = {
    "joint_names": ["cart", "pole"],
    "joint_types": ["prismatic", "revolute"],
    "actuated": [True, False],
}
CART = simulated.cartpole_effort, [True, False], np.array([0.2, 0])


def noisy_log(robot, seed, rows=700, spin=0.0, noise=0.05, accelerations=True, **described):
    rng = np.random.default_rng(seed)
    signals = simulated.record(*robot, rng, rows, spin=spin)
    signals["tau"] += noise * simulated.noise(signals["tau"].shape, rng) * robot[1]
    return robodyn.Log(**signals | ({} if accelerations else {"qdd": None}), **described)


def narrow():
    """Small networks keep a file small. This alone reaches inside the release, so it follows today's code."""
    from robodyn.models.fit import recipe

    terms = recipe.DEFAULT_RECIPE.terms
    terms = tuple(
        structs.replace(term, hidden=(12, 8)) if hasattr(term, "hidden") else term for term in terms
    )
    return mock.patch.object(recipe, "DEFAULT_RECIPE", replace(recipe.DEFAULT_RECIPE, terms=terms))


def write_arm(path, **options):
    robot = simulated.arm_effort, [True] * 2, 1.0
    log = noisy_log(robot, 0, accelerations=False, joint_names=["shoulder", "elbow"])
    robodyn.fit(log, **options).save(path)


def write_arm_without_physics(path):
    with narrow():
        write_arm(path, physics=False)


def write_cartpole(path):
    with narrow():
        robodyn.fit([noisy_log(CART, spin, 250, spin, **CARTPOLE) for spin in (2, 13, 15)]).save(path)


def write_tree(path):
    (urdf := path.with_suffix(".urdf")).write_text(simulated.TREE_URDF)
    names = ["waist", "left", "right"]
    with narrow():
        model = robodyn.fit(
            noisy_log((simulated.tree_effort, [True] * 3, 1.0), 0, joint_names=names), urdf=urdf
        )
    loaded = (lambda *state: simulated.tree_effort(*state, payload=0.5)), [True] * 3, 1.0
    model.update(noisy_log(loaded, 1, 60, joint_names=names), payload=True).save(path)
    urdf.unlink()


def write_corrected_arm(path):
    """The elbow's effort has the opposite sign, and both efforts are two rows late."""
    log = noisy_log((simulated.arm_effort, [True] * 2, 1.0), 0)
    tau = np.roll(log.tau * [1, -1], 2, axis=0)
    with narrow():
        model = robodyn.fit(robodyn.Log(t=log.t, q=log.q, qd=log.qd, tau=tau))
    assert len(model.summary.corrections) == 2
    model.save(path)


def write_tracker(path):
    model = robodyn.load(next(path.parent.glob("model-v*-arm.h5")))
    worn = (lambda *state: simulated.arm_effort(*state) + 0.3 + 0.1 * state[1]), [True] * 2, 1.0
    robodyn.Tracker(model).observe(noisy_log(worn, 1, 200, joint_names=model.joints.names)).save(path)


def write_dynamics(path, **options):
    log = noisy_log(CART, 0, 300, 2, **CARTPOLE)
    states = np.c_[log.q, log.qd]
    robodyn.fit_forward(states[:-1], log.tau[:-1, :1], states[1:], **options).save(path)


def write_pendulum(path):
    env, steps = gymnasium.make("Pendulum-v1"), []
    env.action_space.seed(0)
    state, _ = env.reset(seed=0)
    for _ in range(200):
        action = env.action_space.sample()
        steps.append((state, action, state := env.step(action)[0]))
    dynamics = robodyn.fit_forward(*map(np.array, zip(*steps, strict=True)))
    assert dynamics.structure is not None
    dynamics.save(path)


def write_checkpoint(path):
    env, episodes, arguments = questions.RUNS[path.stem.rpartition("-")[2]]
    robodyn.control.learn(env(), episodes, checkpoint=path, **arguments)


def write_log(path):
    preparation = robodyn.Preparation(cutoff=6.0, hold=False, delay=0.02, gap=0.3)
    log = noisy_log(
        CART, 0, 200, 13, effort="current", effort_units="mA", preparation=preparation, **CARTPOLE
    )
    log.select(np.r_[:90, 100:200]).save(path)


def write_layout(path):
    log, units = noisy_log(CART, 0, 120, 2, **CARTPOLE), [1000, 180 / np.pi]
    table = np.c_[1000 * log.t, log.q * units, log.qd * units, log.qdd * units, log.tau[:, 0] / 6.25]
    header = "clock,encoder_2,encoder_10,rate_a,rate_b,change_a,change_b,amp"
    np.savetxt(path.with_suffix(".csv"), table, "%.6g", ",", header=header, comments="")
    path.write_text(LAYOUT)


WRITERS = {  # the star becomes the format's version
    "model-v*-arm.h5": write_arm,
    "model-v*-no-physics.h5": write_arm_without_physics,
    "model-v*-cartpole.h5": write_cartpole,
    "model-v*-tree.h5": write_tree,
    "model-v*-corrected.h5": write_corrected_arm,
    "tracker-v*-arm.h5": write_tracker,
    "dynamics-v*-cartpole.h5": write_dynamics,
    "dynamics-v*-black-box.h5": partial(write_dynamics, mechanism=False),
    "dynamics-v*-pendulum.h5": write_pendulum,
    "checkpoint-v*-defaults.h5": write_checkpoint,
    "checkpoint-v*-settings.h5": write_checkpoint,
    "log-v*-cartpole.h5": write_log,
    "layout-v*-cartpole.toml": write_layout,
}


def model_inputs(path, rng):
    """Three episodes: from rest into familiar motion, in new poses, and far too fast. All have reversals."""
    model = robodyn.load(path)
    actuated = np.array(model.joints.actuated)
    reach = np.where(np.array(model.joints.types) == "prismatic", 0.2, 1.0)
    kinds = [
        {"rows": 200, "rest": 1.5},
        {"rows": 60, "centre": 2.2 * reach, "spin": 13},
        {"rows": 40, "hertz": 1.3, "centre": -reach, "spin": -4},
    ]
    parts = [simulated.record(model.predict_mean, actuated, reach, rng, **kind) for kind in kinds]
    given = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    episode = given["episode"] = np.repeat([0, 1, 2], [kind["rows"] for kind in kinds])
    given["moving"] = (episode > 0) | (given["t"] > 3)
    given["t"] = given["t"] + 100 * episode
    found = model.predict(given["q"], given["qd"], given["qdd"])
    given["tau"] += 0.5 * found.aleatoric_std * simulated.noise(found.std.shape, rng) * actuated
    # Faults that grow slowly, so that the row of the first alarm shows a threshold that has moved a little.
    row, size = np.arange(len(episode))[:, None], np.median(found.std, 0) * actuated
    faults = [row / 25, np.sign(given["qd"]) * row / 40, (row % 12 < 2) * row / 12, (row < 75) * row / 2]
    given["faulty_tau"] = given["tau"] + np.array(np.broadcast_arrays(*faults)) * size
    peaks = np.abs(found.mean) + 1.5 * found.std
    given["limits"] = np.array([peaks[episode == number].max(0) * actuated for number in range(3)])
    return given


def dynamics_inputs(path, rng):
    dynamics = robodyn.load_forward(path)
    reach = np.geomspace(0.1, 10, 200)[:, None]
    states, actions = (reach * rng.normal(size=(200, n)) for n in (dynamics.state_size, dynamics.action_size))
    return {"states": states, "actions": actions, "next_states": rng.normal(dynamics(states, actions), 0.01)}


assert Path(robodyn.__file__).is_relative_to(checkout)
(folder / "answers").mkdir(parents=True, exist_ok=True)
for name, write in WRITERS.items():
    if not any(folder.glob(name)):
        write(path := folder / name.replace("*", "1"))
        if path.suffix == ".h5":
            with h5py.File(path) as file:
                version = file.attrs["version"]
            path.rename(folder / name.replace("*", str(version)))
asked = questions.questions_for(folder)
for path in dict(asked):
    if not (archive := folder / "answers" / f"{path.stem}.npz").exists():
        inputs = {"model": model_inputs, "dynamics": dynamics_inputs}.get(path.name.partition("-")[0])
        given = inputs(path, np.random.default_rng(0)) if inputs else {}
        arrays = {f"inputs/{name}": values for name, values in given.items()}
        for ask in (ask for file, ask in asked if file == path):
            for name, values in ask(path, given).items():
                values = np.asarray(values)
                arrays[f"{ask.__name__}/{name}"] = np.float32(values) if values.dtype.kind == "f" else values
        np.savez_compressed(archive, **arrays)
if not (listing := folder / "interface.json").exists():
    listing.write_text(interface.as_text(interface.of_release(folder)))

"""What is asked of each kind of file, through the public API: once of a release, and then in every test run.

Each function takes the file and its stored inputs, and returns arrays by name.
"""

import ctypes
import shutil
import subprocess
import tempfile
from dataclasses import asdict

import casadi
import numpy as np

import robodyn
import robodyn.control
from tests.released.simulated import PERIOD, Drift, ShortDrift, squared

SPREADS = ("mean", "std", "epistemic_std", "aleatoric_std")
SETTINGS = ("planner", "risk", "horizon", "samples", "particles", "random_steps", "max_steps", "seed")
UNUSUAL = dict(zip(SETTINGS, ("cem", "cvar", 6, 24, 4, 40, 3, 7), strict=True))
# The environment, the episodes and the arguments of each checkpoint's run.
RUNS = {
    "drift": (Drift, 3, {"cost": squared, "horizon": 5, "samples": 32, "particles": 3, "random_steps": 30}),
    "defaults": (ShortDrift, 14, {}),
    "settings": (Drift, 15, {"cost": squared} | UNUSUAL),
}


def log_of(model, given, rows=slice(None), **changed):
    signals = {name: given[name] for name in ("t", "q", "qd", "qdd", "tau", "episode")} | changed
    return robodyn.Log(
        **{name: values[rows] for name, values in signals.items() if values is not None},
        joint_names=model.joints.names,
        joint_types=model.joints.types,
        actuated=model.joints.actuated,
        effort=model.joints.effort,
    )


def _state(given):
    return [given[name] for name in ("q", "qd", "qdd")]


def _spreads(prediction, prefix=""):
    return {prefix + name: getattr(prediction, name) for name in ("mean", "epistemic_std", "aleatoric_std")}


def predictions(path, given):
    model = robodyn.load(path)
    prediction, held_out = model.predict(*_state(given)), model.summary.held_out
    low, high = prediction.interval(0.9)
    return _spreads(prediction) | {
        "dof": prediction.dof,
        "low": low[::4],
        "high": high[::4],
        "log_prob": prediction.log_prob(given["tau"]).mean(0),
        "joints": [*model.joints.names, *model.joints.types, *model.joints.effort_units, model.joints.effort],
        "actuated": model.joints.actuated,
        "regions": list(held_out),
        "summary": [[model.summary.rows, each.rmse, each.coverage] for each in held_out.values()],
        "derived qdd": model.prepare(log_of(model, given, given["episode"] == 0, qdd=None)).qdd,
    }


def checks(path, given):
    model, answers = robodyn.load(path), {}
    for episode, limits in enumerate(given["limits"]):
        rows = given["episode"] == episode
        limits = {name: limit for name, limit in zip(model.joints.names, limits, strict=True) if limit}
        plan = robodyn.check(model, log_of(model, given, rows, tau=None), limits)
        answers |= {
            f"novelty {episode}": np.log(plan.novelty[given["moving"][rows]]),
            f"row risk {episode}": plan.row_risk,
            f"joint risk {episode}": plan.joint_risk,
            f"risk {episode}": plan.risk,
        }
    for number, tau in enumerate([given["tau"], *given["faulty_tau"]]):
        answers[f"alarms {number}"] = robodyn.check(model, log_of(model, given, tau=tau)).anomalous_joints
    return answers


def updates(path, given):
    answers = {}
    for name, options in (("plain", {}), ("forgetting", {"half_life": 300}), ("payload", {"payload": True})):
        model = robodyn.load(path)
        if name != "payload" or (all(model.joints.actuated) and "no-physics" not in path.name):
            model.update(log_of(model, given, given["episode"] < 2), **options)
            answers |= _spreads(model.predict(*(each[::4] for each in _state(given))), f"{name} ")
    return answers


def forward_steps(path, given):
    model = robodyn.load(path)
    dynamics, (q, qd, _) = robodyn.forward_model(model, 0.02), _state(given)
    step = dynamics.predict(np.c_[q, qd][::2], given["tau"][::2, list(model.joints.actuated)])
    return _spreads(step) | {"mass matrix": dynamics.mass_matrix(q[::8])}


def monitor(path, given):
    model, rows = robodyn.load(path), given["episode"] == 0
    watcher = robodyn.Monitor(model, PERIOD, given["limits"][0])
    samples = zip(*(each[rows] for each in (*_state(given), given["faulty_tau"][0])), strict=True)
    verdicts = [watcher.step(q, qd, qdd, tau=tau) for q, qd, qdd, tau in samples]
    return {name: [getattr(v, name) for v in verdicts] for name in ("mean", "std", "risk", "anomalous")}


def exports(path, given):
    """The C export, called as a program that was built with the released header calls it, and CasADi's."""
    model, state = robodyn.load(path), [each[::4] for each in _state(given)]
    joints = len(model.joints.names)
    with tempfile.TemporaryDirectory() as folder:
        robodyn.export(model, f"{folder}/arm.c")
        robodyn.export(model, f"{folder}/arm.casadi")
        subprocess.run(["cc", "-shared", "-fPIC", "arm.c", "-o", "arm.so", "-lm"], cwd=folder, check=True)
        library, function = ctypes.CDLL(f"{folder}/arm.so"), casadi.Function.load(f"{folder}/arm.casadi")
    results = np.zeros((len(state[0]), 8 * joints), np.float32)  # with room for later fields
    for arrays in zip(*(each.astype(np.float32) for each in state), results, strict=True):
        assert library.arm_predict(*(ctypes.c_void_p(array.ctypes.data) for array in arrays)) == 0
    symbolic = function(q=state[0].T, qd=state[1].T, qdd=state[2].T)
    return {
        "C": results[:, : 4 * joints],
        "C novelty": np.log(results[given["moving"][::4], 4 * joints]),
        "C dof": list((ctypes.c_float * joints).in_dll(library, "arm_dof")),
        "C names": [name.decode() for name in (ctypes.c_char_p * joints).in_dll(library, "arm_joint_names")],
        "CasADi": np.hstack([symbolic[name].full().T for name in SPREADS]),
        "CasADi names": [function.name(), *function.name_in(), *function.name_out()[:4]],
    }


def tracked(path, given):
    model_path = next(path.parent.glob("model-v*-arm.h5"))
    model, given = robodyn.load(model_path), stored(model_path, "inputs")
    tracker = robodyn.Tracker.load(path, model)
    answers = _spreads(tracker.predict(*_state(given))) | {"time": tracker.time}
    answers |= {"offset": tracker.drift.offset[None], "friction": tracker.drift.viscous_friction[None]}
    tracker.observe(log_of(model, given, given["episode"] == 1))
    return answers | _spreads(tracker.predict(*_state(given)), "later ")


def learned_steps(path, given):
    dynamics = robodyn.load_forward(path)
    before = _spreads(dynamics.predict(given["states"], given["actions"]))
    dynamics.update(given["states"][:50], given["actions"][:50], given["next_states"][:50])
    return before | _spreads(dynamics.predict(given["states"], given["actions"]), "updated ")


def resumed_run(path, given):
    name = path.stem.rpartition("-")[2]
    env, episodes, arguments = RUNS[name]
    with tempfile.TemporaryDirectory() as folder:
        agent = robodyn.control.learn(env(), episodes, checkpoint=shutil.copy(path, folder), **arguments)
    answers = {"settings": [str(getattr(agent.settings, key)) for key in SETTINGS], "returns": agent.returns}
    for field in ("observations", "actions", "rewards", "planned"):
        answers[field] = [getattr(episode, field) for episode in agent.episodes]
    if name != "drift":  # whose features are due for more training
        answers |= _spreads(agent.dynamics.predict(answers["observations"][-1][:-1], answers["actions"][-1]))
    return answers


def log_rows(path, given):
    return _contents(robodyn.read_log(path))


def table_rows(path, given):
    return _contents(robodyn.read_log(path.with_suffix(".csv"), layout=path))


def _contents(log):
    settings = asdict(log.preparation)
    return {name: getattr(log, name) for name in ("t", "q", "qd", "qdd", "tau", "episode", "actuated")} | {
        "joints": [*log.joint_names, *log.joint_types, *log.joints.effort_units, log.joints.effort],
        "preparation": [float(settings[key]) for key in ("cutoff", "hold", "delay", "gap")],
    }


# Which files get each question.
QUESTIONS = {
    predictions: "model-*.h5",
    checks: "model-*.h5",
    updates: "model-*.h5",
    forward_steps: "model-*.h5",
    monitor: "model-*-arm.h5",
    exports: "model-*-tree.h5",
    tracked: "tracker-*.h5",
    learned_steps: "dynamics-*.h5",
    resumed_run: "checkpoint-*.h5",
    log_rows: "log-*.h5",
    table_rows: "layout-*.toml",
}


def questions_for(folder):
    return [(path, ask) for ask, pattern in QUESTIONS.items() for path in sorted(folder.glob(pattern))]


def stored(path, group):
    """The inputs or one question's answers, from the archive beside a file."""
    with np.load(path.parent / "answers" / f"{path.stem}.npz") as archive:
        return {key.partition("/")[2]: archive[key] for key in archive if key.startswith(f"{group}/")}

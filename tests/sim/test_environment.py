import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

from robodyn import InputError
from robodyn.sim import ENVIRONMENTS, RecordLog
from robodyn.sim.exploration import explore

CARTPOLE, WAM = "robodyn/QuanserCartpoleSwingUp-v0", "robodyn/WAMReach-v0"


@pytest.mark.filterwarnings("error", "ignore:.*normalized space")  # actions are in volts and N m
@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_gymnasium_accepts_it_and_the_batched_version_agrees(name):
    env = gymnasium.make(name, payload=0.1, render_mode="rgb_array").unwrapped
    check_env(env)
    env.action_space.seed(0)
    observation, steps, first = env.reset(seed=0)[0], [], env.render()
    for _ in range(6):
        following, reward, *_ = env.step(action := 0.3 * env.action_space.sample())
        steps.append((observation, action, observation := following, reward))
    states, actions, reached, rewards = (
        torch.tensor(np.array(values)) for values in zip(*steps, strict=True)
    )
    torch.testing.assert_close(env.task.dynamics(states, actions), reached, atol=0.1, rtol=0)  # sensor noise
    torch.testing.assert_close(-env.task.cost(reached, actions).double(), rewards)
    assert (reached - states)[:, :-1].abs().max() > 0.3
    assert (env.render() != first).any()
    assert env.task.to("meta").dynamics(states.to("meta"), actions.to("meta")).shape == states.shape


def test_the_tracked_goal_moves_at_its_own_velocity():
    env = gymnasium.make("robodyn/WAMTrack-v0")
    env.reset(seed=0)
    q, qd = np.split(np.array([env.step(np.zeros(4))[0][12:] for _ in range(20)]), 2, 1)
    np.testing.assert_allclose(np.gradient(q, 0.02, axis=0)[1:-1], qd[1:-1], atol=2e-3)
    assert np.abs(qd).max() > 0.3


def test_encoders_count_in_steps_and_the_track_ends_the_episode():
    env = gymnasium.make(CARTPOLE)
    env.reset(seed=0)
    for _ in range(30):
        *_, terminated, _, info = env.step(np.array([1e6]))
        if terminated:
            break
    assert terminated
    assert 0.4 < info["q"][0] < 0.43
    assert info["effort"] == pytest.approx([10, 0], abs=0.05)
    counts = info["q"] / [22.75e-6, 2 * np.pi / 4096]
    assert counts == pytest.approx(counts.round(), abs=0.01)


@pytest.mark.parametrize("action", [[np.nan], [1.0, 2.0], "left"])
def test_a_bad_action_never_reaches_the_robot(action):
    env, untouched = (gymnasium.make(CARTPOLE).unwrapped for _ in range(2))
    env.reset(seed=0), untouched.reset(seed=0)
    with pytest.raises(InputError, match="the action must be"):
        env.step(action)
    np.testing.assert_array_equal(env.step([1.0])[0], untouched.step([1.0])[0])


def test_a_recorded_arm_shows_its_payload_and_needs_the_logged_torque():
    env = gymnasium.make(WAM, payload=0.3)
    log = explore(env, 3, 0.4, seed=0)
    qdd = np.gradient(log.qd, log.t, axis=0)
    errors = [
        np.median(np.abs(robot.effort(log.q, log.qd, qdd) - log.tau), 0)
        for robot in (env.unwrapped.robot, gymnasium.make(WAM).unwrapped.robot)
    ]
    assert (len(log), log.joint_names[-1]) == (150, "elbow")
    assert errors[0].max() < 0.12
    assert errors[1].max() > 0.5


def test_a_mujoco_robot_is_recorded_without_its_target():
    env = RecordLog(gymnasium.make("Reacher-v5"))
    for seed in range(2):
        env.reset(seed=seed)
        observations = [env.step(np.array([0.01 * step, -0.1]))[0] for step in range(4)]
    log = env.log
    assert (log.joint_names, log.episode.tolist()) == (("joint0", "joint1"), [0, 0, 0, 1, 1, 1])
    np.testing.assert_allclose(log.qd[3:], np.array(observations)[:3, 6:8])
    np.testing.assert_allclose(log.tau[3:], [[1, -20], [3, -20], [5, -20]])  # its gear is 200
    np.testing.assert_allclose(log.t[3:], [0.02, 0.04, 0.06])


def test_any_other_environment_needs_its_joint_state():
    with pytest.raises(InputError, match="joint_state"):
        RecordLog(gymnasium.make("Pendulum-v1"))
    with pytest.raises(InputError, match="free or a ball joint"):
        RecordLog(gymnasium.make("Ant-v5"))
    env = RecordLog(gymnasium.make("Pendulum-v1"), lambda o: (np.arctan2(o[1], o[0]), o[2]))
    env.reset(seed=0)
    with pytest.raises(InputError, match="no log yet"):
        _ = env.log
    speeds = [env.step(np.float32([torque]))[0][2] for torque in (1, 9, 0)]
    np.testing.assert_allclose(np.c_[env.log.qd, env.log.tau], np.c_[speeds[:2], [1.5, 1]])

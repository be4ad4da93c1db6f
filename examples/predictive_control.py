"""Steer to a goal by model-predictive control, within the torque limits. The arm is taken to follow."""

import numpy as np
import torch

import robodyn
from robodyn.control import CEM, AccelerationProblem

DT, GOAL = 0.06, torch.tensor([0.5, 0.4, -0.3, 1.4])


def cost(state, acceleration):  # tensors with a row per candidate
    return (state[:, :4] - GOAL).norm(dim=1) + 0.02 * state[:, 4:].norm(dim=1)


model = robodyn.load("wam-model.h5")
problem = AccelerationProblem(model, cost, dt=DT, max_acceleration=10, effort_limits=[25, 20, 15, 15])
planner = CEM(problem, horizon=12)

q, qd = np.array([0.0, 0.0, 0.0, 1.0]), np.zeros(4)
for _ in range(25):
    state = np.r_[q, qd]
    qdd = planner(state)
    torque = problem.effort(state, qdd).mean  # what a real arm would be sent
    q, qd = q + DT * qd + DT**2 / 2 * qdd, qd + DT * qdd
print(f"After 1.5 s the arm is {np.linalg.norm(q - GOAL.numpy()):.2f} rad from the goal.")

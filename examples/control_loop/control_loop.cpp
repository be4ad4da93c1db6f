// A 1 kHz control loop with feed-forward, a tracker and the monitor. To build and run it, in this folder:
//
//   robodyn export arm.h5 -o arm.c --monitor 0.001 --warn-only novelty
//   cmake -B build && cmake --build build && build/control_loop
//
// The robot is simulated: it follows the plan exactly, needs the predicted efforts, and is pushed after half a second.

#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <thread>

#include "arm.h"

using Floats = std::array<float, ARM_JOINTS>;
using Doubles = std::array<double, ARM_JOINTS>;

struct Motion { Floats q, qd, qdd; };
struct Measurement { Doubles q, qd, tau; };

static Motion plan(double t)
{
    Motion motion;
    motion.q.fill(0.2 * std::sin(2 * t));
    motion.qd.fill(0.4 * std::cos(2 * t));
    motion.qdd.fill(-0.8 * std::sin(2 * t));
    return motion;
}

// Put your robot's driver here: send the efforts, and read the sensors.
static Measurement exchange(const float * /* feed_forward */, double t)
{
    const Motion motion = plan(t);
    arm_prediction needed;
    arm_predict(motion.q.data(), motion.qd.data(), motion.qdd.data(), &needed);
    Measurement measured;
    for (int j = 0; j < ARM_JOINTS; j++) {
        measured.q[j] = motion.q[j];
        measured.qd[j] = motion.qd[j];
        measured.tau[j] = needed.mean[j] + (j == 0 && t > 0.5 ? 20 * needed.std[j] : 0);
    }
    return measured;
}

static Floats floats(const double *values)
{
    Floats result;
    for (int j = 0; j < ARM_JOINTS; j++) result[j] = static_cast<float>(values[j]);
    return result;
}

int main()
{
    static arm_monitor monitor;  // all the memory there is
    static arm_tracker tracker;
    arm_monitor_init(&monitor);
    arm_tracker_init(&tracker);
    std::printf("model %.12s\n", arm_model_hash);

    auto tick = std::chrono::steady_clock::now();
    for (int cycle = 0; cycle < 2000; cycle++) {
        const double t = cycle * ARM_PERIOD;
        const Motion wanted = plan(t);
        arm_prediction effort;
        if (arm_tracker_predict(&tracker, wanted.q.data(), wanted.qd.data(), wanted.qdd.data(), 0, &effort)) return 2;
        const Measurement now = exchange(effort.mean, t);

        arm_verdict verdict;  // the monitor computes the accelerations
        const int reasons = arm_monitor_step(&monitor, now.q.data(), now.qd.data(), nullptr, now.tau.data(), &verdict);
        if (reasons & ~ARM_STARTING) {
            std::printf("stop at %.3f s, for the reasons %d\n", t, reasons);
            for (int j = 0; j < ARM_JOINTS; j++)
                if (verdict.anomalous[j]) std::printf("contact at %s\n", arm_joint_names[j]);
            return 0;
        }
        if (!reasons) {  // learn from the filtered sample
            const auto &s = verdict.sample;
            const Floats q = floats(s[0]), qd = floats(s[1]), qdd = floats(s[2]), tau = floats(s[3]);
            arm_tracker_observe(&tracker, q.data(), qd.data(), qdd.data(), tau.data(), ARM_PERIOD, &effort);
        }
        tick += std::chrono::nanoseconds(std::lround(1e9 * ARM_PERIOD));
        std::this_thread::sleep_until(tick);
    }
    std::puts("the push was missed");
    return 1;
}

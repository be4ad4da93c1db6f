// The monitor in a ros2_control controller, for ROS 2 Jazzy and later. It has not run under ROS: the tests compile it
// against stand-ins for these headers. Export the model into your package with
//
//   robodyn export arm.h5 -o arm.c --monitor 0.001 --warn-only novelty
//
// and add `include(arm.cmake)` and `target_link_libraries(your_controller robodyn::arm)` to its CMakeLists.txt.
// It holds the pose that it was activated in. Put your own control law in that place.

#include <array>
#include <cmath>
#include <string>

#include "arm.h"
#include "controller_interface/controller_interface.hpp"
#include "pluginlib/class_list_macros.hpp"

namespace guarded_controller
{
using controller_interface::CallbackReturn;
using controller_interface::InterfaceConfiguration;
using controller_interface::interface_configuration_type;
using controller_interface::return_type;

class GuardedController : public controller_interface::ControllerInterface
{
public:
    CallbackReturn on_init() override
    {
        arm_monitor_init(&monitor_);
        return CallbackReturn::SUCCESS;
    }

    InterfaceConfiguration command_interface_configuration() const override { return of_each_joint({"position"}); }

    InterfaceConfiguration state_interface_configuration() const override
    {
        return of_each_joint({"position", "velocity", "effort"});
    }

    CallbackReturn on_activate(const rclcpp_lifecycle::State &) override
    {
        if (std::abs(get_update_rate() * ARM_PERIOD - 1) > 0.01) return CallbackReturn::ERROR;  // export for this rate
        arm_monitor_reset(&monitor_);  // the samples have paused
        target_ = read(0);
        return CallbackReturn::SUCCESS;
    }

    return_type update(const rclcpp::Time &, const rclcpp::Duration &) override
    {
        const Joints q = read(0), qd = read(1), tau = read(2);
        arm_verdict verdict;
        if (arm_monitor_step(&monitor_, q.data(), qd.data(), nullptr, tau.data(), &verdict) & ~ARM_STARTING)
            return return_type::ERROR;  // the controller manager then activates this controller's fallback_controllers

        for (int j = 0; j < ARM_JOINTS; j++)
            if (!command_interfaces_[j].set_value(target_[j])) return return_type::ERROR;
        return return_type::OK;
    }

private:
    using Joints = std::array<double, ARM_JOINTS>;

    // The interfaces are loaned in this order: each kind for all joints, in the model's order.
    static InterfaceConfiguration of_each_joint(std::initializer_list<const char *> kinds)
    {
        InterfaceConfiguration configuration{interface_configuration_type::INDIVIDUAL, {}};
        for (const char *kind : kinds)
            for (const char *joint : arm_joint_names) configuration.names.push_back(std::string(joint) + "/" + kind);
        return configuration;
    }

    // A value that cannot be read becomes NaN, which the monitor reports as a bad sample.
    Joints read(int kind) const
    {
        Joints values;
        for (int j = 0; j < ARM_JOINTS; j++)
            values[j] = state_interfaces_[kind * ARM_JOINTS + j].get_optional().value_or(NAN);
        return values;
    }

    arm_monitor monitor_;  // all of the monitor's memory: `update` allocates nothing
    Joints target_;
};
}  // namespace guarded_controller

PLUGINLIB_EXPORT_CLASS(guarded_controller::GuardedController, controller_interface::ControllerInterface)

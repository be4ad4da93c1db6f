// As much of ros2_control's API as the example uses, with a controller manager that is a `main`.
// It shows that the example is wired as intended, and not that it works under ROS.
#pragma once
#include <cstdio>
#include <optional>
#include <string>
#include <vector>

namespace rclcpp { struct Time {}; struct Duration {}; }
namespace rclcpp_lifecycle { struct State {}; }

namespace controller_interface
{
enum class CallbackReturn { SUCCESS, FAILURE, ERROR };
enum class return_type { OK, ERROR };
enum class interface_configuration_type { ALL, INDIVIDUAL, NONE };
struct InterfaceConfiguration { interface_configuration_type type; std::vector<std::string> names = {}; };

struct Loaned
{
    double value = 0;
    template <typename T = double> [[nodiscard]] std::optional<T> get_optional() const { return value; }
    template <typename T> [[nodiscard]] bool set_value(const T &given) { return value = given, true; }
};

struct ControllerInterface
{
    virtual ~ControllerInterface() = default;
    virtual CallbackReturn on_init() = 0;
    virtual InterfaceConfiguration command_interface_configuration() const = 0;
    virtual InterfaceConfiguration state_interface_configuration() const = 0;
    virtual CallbackReturn on_activate(const rclcpp_lifecycle::State &) = 0;
    virtual return_type update(const rclcpp::Time &, const rclcpp::Duration &) = 0;
    unsigned get_update_rate() const { return 1000; }
    std::vector<Loaned> command_interfaces_, state_interfaces_;
};

// Prints the state interfaces, reads their values from standard input, and prints the first cycle that fails.
inline int manage(ControllerInterface &controller)
{
    controller.on_init();
    controller.command_interfaces_.resize(controller.command_interface_configuration().names.size());
    for (const std::string &name : controller.state_interface_configuration().names) {
        std::printf("%s ", name.c_str());
        controller.state_interfaces_.emplace_back();
    }
    for (int cycle = 0;; cycle++) {
        for (Loaned &state : controller.state_interfaces_)
            if (std::scanf("%lf", &state.value) != 1) return 1;
        if (!cycle && controller.on_activate({}) != CallbackReturn::SUCCESS) return 2;
        if (controller.update({}, {}) != return_type::OK) return std::printf("%d", cycle) < 0;
    }
}
}

#define PLUGINLIB_EXPORT_CLASS(Controller, Base) \
    int main() { static Controller controller; return controller_interface::manage(controller); }

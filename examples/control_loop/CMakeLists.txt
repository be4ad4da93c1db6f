cmake_minimum_required(VERSION 3.13)
project(control_loop CXX)

include(arm.cmake) # written by robodyn export
add_executable(control_loop control_loop.cpp)
target_link_libraries(control_loop PRIVATE robodyn::arm)

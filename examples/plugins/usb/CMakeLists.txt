cmake_minimum_required(VERSION 3.16)
project(usb CXX)

find_package(orch-sdk 1 REQUIRED)

orch_add_plugin(usb usb.cpp)
target_compile_features(usb PRIVATE cxx_std_20)

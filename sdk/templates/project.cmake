cmake_minimum_required(VERSION 3.16)
project(starter C)

# The hint is the orch that wrote this file. To build against another, set CMAKE_PREFIX_PATH.
find_package(orch-sdk 1 REQUIRED HINTS "@PREFIX@")

orch_add_plugin(starter starter.c)

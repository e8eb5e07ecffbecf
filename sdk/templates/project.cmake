cmake_minimum_required(VERSION 3.16)
project(starter C)

# The hint is the orch that wrote this file. To build against another, set CMAKE_PREFIX_PATH.
find_package(orch-sdk 1 REQUIRED HINTS "@PREFIX@")

# This links the SDK's library too: see orch/util/base.h. A driver that uses its sandbox also needs
# orch_add_launcher(starter-launcher).
orch_add_plugin(starter starter.c)

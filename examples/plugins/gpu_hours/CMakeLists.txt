cmake_minimum_required(VERSION 3.16)
project(gpu_hours C)

find_package(orch-sdk 1 REQUIRED)

orch_add_plugin(gpu_hours gpu_hours.c)

cmake_minimum_required(VERSION 3.16)
project(no_latest C)

find_package(orch-sdk 1 REQUIRED)

orch_add_plugin(no_latest no_latest.c)

cmake_minimum_required(VERSION 3.16)
project(ceiling C)

find_package(orch-sdk 1 REQUIRED)

orch_add_plugin(ceiling ceiling.c)

cmake_minimum_required(VERSION 3.16)
project(jail C)

find_package(orch-sdk 1.1 REQUIRED)

orch_add_plugin(jail jail.c)
orch_add_launcher(jail-launcher)

cmake_minimum_required(VERSION 3.16)
project(licences C)

find_package(orch-sdk 1 REQUIRED)

orch_add_plugin(licences licences.c)

cmake_minimum_required(VERSION 3.22)
project(accrue VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "A small autograd runtime for fast, correct gradient accumulation")

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(GNUInstallDirs)
include(AccrueOptions)
include(AccrueDependencies)
include(AccrueInstructionSets)
include(AccrueCuda)

add_subdirectory(kernels)
add_subdirectory(runtime)
add_subdirectory(compat)
add_subdirectory(torch-api)

if(ACCRUE_BUILD_CLI)
  add_subdirectory(cli)
  add_subdirectory(compat/tool)
endif()

if(ACCRUE_BUILD_BENCH)
  add_subdirectory(bench)
endif()

if(ACCRUE_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()

if(ACCRUE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(ACCRUE_INSTALL)
  include(AccrueInstall)
  include(AccruePkgConfig)
  if(PROJECT_IS_TOP_LEVEL)
    include(AccruePackage)
  endif()
endif()

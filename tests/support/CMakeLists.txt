add_library(test_support STATIC
  device_test.cpp
  diagnostics.cpp
  matchers.cpp
  probes.cpp
  random_graph.cpp
)
accrue_configure_target(test_support)
accrue_unity_build(test_support)
target_link_libraries(test_support PUBLIC accrue GTest::gmock)
target_compile_options(test_support PRIVATE -O0 ${ACCRUE_TEST_FLAGS})
# Parsing these is most of the time that a test file takes to compile. accrue_add_test shares the
# result with every test that links this library.
accrue_allow_precompiled_header(test_support)
# The header itself is not cached. GCC tells #pragma once files by their times, so one that was
# compiled in another checkout would let them be included twice.
set_property(TARGET test_support PROPERTY CXX_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
target_precompile_headers(test_support PRIVATE <accrue/accrue.h> <gmock/gmock.h> <gtest/gtest.h>)

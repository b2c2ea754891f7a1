# Header-only, and independent of the runtime.
add_library(accrue_compat INTERFACE)
add_library(accrue::compat ALIAS accrue_compat)
target_include_directories(accrue_compat INTERFACE
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_compile_features(accrue_compat INTERFACE cxx_std_17)
include(cmake/AccrueTorchVersion.cmake)

# One CUDA target, set up as accrue's are.
cmake_minimum_required(VERSION 3.22)
project(cuda_project LANGUAGES CXX)

list(APPEND CMAKE_MODULE_PATH "${ROOT}/cmake")
include(AccrueOptions)
include(AccrueCuda)
message(STATUS "ACCRUE_HAS_CUDA is ${ACCRUE_HAS_CUDA}")
if(ACCRUE_HAS_CUDA)
  add_library(kernel OBJECT "${ROOT}/examples/kernels/my_kernel.cu")
  accrue_configure_cuda_target(kernel)
endif()

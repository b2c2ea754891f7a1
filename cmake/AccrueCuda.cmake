# Looks for a CUDA Toolkit that works here, and sets ACCRUE_HAS_CUDA.
include(AccrueCudaArchitectures)

set(ACCRUE_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF, or AUTO if a toolkit works here")
set(ACCRUE_CUDA_ARCHITECTURES "" CACHE STRING
    "Such as 80;90. By default CMAKE_CUDA_ARCHITECTURES, or else this machine's cards")
option(ACCRUE_CUDA_PORTABLE "With no card here, build for all common cards and not only the oldest"
       ${ACCRUE_INSTALL})

set(ACCRUE_NCCL AUTO CACHE STRING "Build accrue::nccl: ON, OFF, or AUTO if CUDA and NCCL are found")

set(ACCRUE_HAS_CUDA OFF)
set(NCCL_FOUND OFF)
if(NOT ACCRUE_CUDA OR (ACCRUE_CUDA STREQUAL "AUTO" AND (ACCRUE_SANITIZE OR CMAKE_CROSSCOMPILING)))
  return()
endif()

function(accrue_lack_cuda severity reason)
  if(ACCRUE_CUDA STREQUAL "AUTO")
    message(${severity} "accrue: going on without the CUDA back end, because ${reason}")
  else()
    message(FATAL_ERROR "accrue: ACCRUE_CUDA is on, but ${reason}")
  endif()
endfunction()

# Sets `result` to nvcc's complaint if it cannot build a C++20 program here, or else to nothing.
# enable_language(CUDA) would end the configuration instead, and does not try C++20's headers.
function(accrue_try_nvcc result)
  set(${result} "" PARENT_SCOPE)
  if(ACCRUE_NVCC_WORKS)
    return()
  endif()
  if(NOT DEFINED CMAKE_CUDA_FLAGS)
    set(CMAKE_CUDA_FLAGS "$ENV{CUDAFLAGS} ${CMAKE_CUDA_FLAGS_INIT}")
  endif()
  if(NOT "$ENV{CUDAHOSTCXX}" STREQUAL "")
    set(CMAKE_CUDA_HOST_COMPILER "$ENV{CUDAHOSTCXX}")
  endif()
  separate_arguments(flags UNIX_COMMAND "${CMAKE_CUDA_COMPILER_ARG1} ${CMAKE_CUDA_FLAGS}")
  if(CMAKE_CUDA_HOST_COMPILER)
    list(APPEND flags "-ccbin=${CMAKE_CUDA_HOST_COMPILER}")
  endif()

  set(folder "${PROJECT_BINARY_DIR}/CMakeFiles/accrue_nvcc")
  file(WRITE "${folder}/probe.cu" [[
#include <cmath>
#include <span>
#include <string>
__global__ void kernel() {}
int main() { kernel<<<1, 1>>>(); }
]])
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} ${flags} -std=c++20 probe.cu -o probe
                  WORKING_DIRECTORY "${folder}" RESULT_VARIABLE status
                  OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(status EQUAL 0)
    set(ACCRUE_NVCC_WORKS ON CACHE INTERNAL "")
  else()
    string(SUBSTRING "${output}" 0 1000 output)
    string(REPLACE "\n" "\n  " output "  ${output}(status: ${status})")
    set(${result} "${output}" PARENT_SCOPE)
  endif()
endfunction()

if(NOT CMAKE_CUDA_COMPILER AND NOT "$ENV{CUDACXX}" STREQUAL "")
  get_filename_component(CMAKE_CUDA_COMPILER "$ENV{CUDACXX}" PROGRAM
                         PROGRAM_ARGS CMAKE_CUDA_COMPILER_ARG1)
endif()
# The headers and libraries must be those of the chosen compiler.
if(IS_ABSOLUTE "${CMAKE_CUDA_COMPILER}" AND NOT CUDAToolkit_ROOT AND NOT DEFINED ENV{CUDAToolkit_ROOT})
  cmake_path(GET CMAKE_CUDA_COMPILER PARENT_PATH CUDAToolkit_ROOT)
  cmake_path(GET CUDAToolkit_ROOT PARENT_PATH CUDAToolkit_ROOT)
endif()

find_package(CUDAToolkit 12 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT TARGET CUDA::cublas)
  accrue_lack_cuda(STATUS "no CUDA Toolkit 12 or later with cuBLAS was found. To use one, set \
CUDAToolkit_ROOT or put its nvcc on the path.")
  return()
endif()
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER "${CUDAToolkit_NVCC_EXECUTABLE}")
endif()
accrue_try_nvcc(complaint)
if(complaint)
  accrue_lack_cuda(WARNING "${CMAKE_CUDA_COMPILER} cannot compile here. If it rejects the host \
compiler, set CMAKE_CUDA_HOST_COMPILER to one that it supports. It said:\n${complaint}")
  return()
endif()

# CMake reads this variable in the same way, but only once the language is enabled.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT "$ENV{CUDAARCHS}" STREQUAL "")
  set(CMAKE_CUDA_ARCHITECTURES "$ENV{CUDAARCHS}" CACHE STRING "CUDA architectures")
endif()
set(source ACCRUE_CUDA_ARCHITECTURES)
set(named ${ACCRUE_CUDA_ARCHITECTURES})
if(NOT named AND CMAKE_CUDA_ARCHITECTURES)
  set(source "CMAKE_CUDA_ARCHITECTURES (or CUDAARCHS)")
  set(named ${CMAKE_CUDA_ARCHITECTURES})
endif()
accrue_known_architectures(known "${CMAKE_CUDA_COMPILER}")
accrue_local_architectures(cards)
accrue_choose_architectures(accrue_architectures NAMED ${named} SOURCE "${source}" KNOWN ${known}
                            CARDS ${cards} PORTABLE ${ACCRUE_CUDA_PORTABLE})
string(REGEX MATCH "^[0-9]+" accrue_lowest_architecture "${accrue_architectures}")

# OFF leaves the choice to the flags, if they make one.
if(NOT named AND DEFINED CMAKE_CUDA_ARCHITECTURES AND "${CMAKE_CUDA_FLAGS} $ENV{CUDAFLAGS}" MATCHES
   "(^| )(-arch|-gencode|--gpu-architecture|--generate-code)[ =][^0-9]*([0-9]*)")
  set(accrue_architectures OFF)
  set(accrue_lowest_architecture ${CMAKE_MATCH_3})
  set(CMAKE_CUDA_ARCHITECTURES OFF)
  message(STATUS "accrue: CUDA ${CUDAToolkit_VERSION} back end for what CMAKE_CUDA_FLAGS names")
else()
  # CMake tests the compiler with this. The targets have a list of their own.
  set(CMAKE_CUDA_ARCHITECTURES ${accrue_lowest_architecture})
  message(STATUS "accrue: CUDA ${CUDAToolkit_VERSION} back end for ${accrue_architectures}")
endif()
enable_language(CUDA)
set(ACCRUE_HAS_CUDA ON)

# 2.14 is the first whose communicators need not block.
if(ACCRUE_NCCL STREQUAL "AUTO")
  find_package(NCCL 2.14 QUIET)
elseif(ACCRUE_NCCL)
  find_package(NCCL 2.14 REQUIRED)
endif()

# accrue_configure_target, for a target with .cu files. Their PTX is left uncompressed, so that the
# tests' stand-in for CUDA can read the very objects that are shipped.
function(accrue_configure_cuda_target target)
  accrue_configure_target(${target})
  set_target_properties(${target} PROPERTIES CUDA_ARCHITECTURES "${accrue_architectures}"
                        CUDA_RUNTIME_LIBRARY Shared)
  set(flags -std=c++20 --expt-relaxed-constexpr --no-compress -Xcompiler=-Wall,-Wextra
            -Xcompiler=-Wno-missing-field-initializers)
  if(ACCRUE_WERROR)
    list(APPEND flags --Werror=all-warnings)
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")
endfunction()

# Looks for a CUDA Toolkit, and sets ACCRUE_HAS_CUDA.
set(ACCRUE_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF, or AUTO if a toolkit is found")
set(ACCRUE_CUDA_ARCHITECTURES "" CACHE STRING
    "Such as 80;90. By default this machine's cards, or else the oldest that nvcc takes")

set(ACCRUE_HAS_CUDA OFF)
if(NOT ACCRUE_CUDA OR (ACCRUE_CUDA STREQUAL "AUTO" AND (ACCRUE_SANITIZE OR CMAKE_CROSSCOMPILING)))
  return()
endif()

find_package(CUDAToolkit 12 QUIET)
if(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE AND TARGET CUDA::cublas)
  if(NOT CMAKE_CUDA_COMPILER)
    set(CMAKE_CUDA_COMPILER "${CUDAToolkit_NVCC_EXECUTABLE}")
  endif()
else()
  if(NOT ACCRUE_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "accrue: ACCRUE_CUDA is on, but no CUDA Toolkit 12 or later with cuBLAS was "
                        "found. Set CUDAToolkit_ROOT, or put nvcc on the path.")
  endif()
  message(STATUS "accrue: no CUDA Toolkit 12 or later, so no CUDA back end")
  return()
endif()

set(accrue_architectures ${ACCRUE_CUDA_ARCHITECTURES})
if(NOT accrue_architectures)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE cards RESULT_VARIABLE failed ERROR_QUIET)
  execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --list-gpu-arch OUTPUT_VARIABLE known)
  string(REGEX MATCHALL "[0-9]+" known "${known}")
  list(FILTER known INCLUDE REGEX "^([7-9].|1..)$")
  list(SORT known COMPARE NATURAL)
  string(REPLACE "." "" cards "${cards}")
  foreach(architecture IN LISTS known)
    if(NOT failed AND "\n${cards}" MATCHES "\n${architecture}\n")
      list(APPEND accrue_architectures ${architecture})
    endif()
  endforeach()
  if(NOT accrue_architectures)
    list(GET known 0 accrue_architectures)
  endif()
endif()
if(NOT accrue_architectures MATCHES "^(([7-9][0-9]|1[0-9][0-9])(;|$))+$")
  message(FATAL_ERROR "accrue: ACCRUE_CUDA_ARCHITECTURES is \"${accrue_architectures}\", but must be "
                      "a list of numbers from 70 on, such as 80;90.")
endif()
message(STATUS "accrue: CUDA ${CUDAToolkit_VERSION} back end for ${accrue_architectures}")

# Machine code for each, and PTX for the lowest, from which the driver can serve any later card.
list(SORT accrue_architectures COMPARE NATURAL)
list(POP_FRONT accrue_architectures lowest)
list(TRANSFORM accrue_architectures APPEND "-real")
list(PREPEND accrue_architectures ${lowest})
if(NOT CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES ${lowest})
endif()
enable_language(CUDA)
set(ACCRUE_HAS_CUDA ON)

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

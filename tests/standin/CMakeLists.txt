# A stand-in for libcudart, cuBLAS and NCCL that interprets PTX. A program runs under it when
# ACCRUE_STANDIN_DIR is in its LD_LIBRARY_PATH.

set(standin_dir "${CMAKE_CURRENT_BINARY_DIR}/lib")
set(ACCRUE_STANDIN_DIR "${standin_dir}" PARENT_SCOPE)

# standin_add_library(<name> <sources>...) makes the target standin_<name>, with the soname and
# symbol version of NVIDIA's lib<name>.
function(standin_add_library name)
  set(target standin_${name})
  set(version ${CUDAToolkit_VERSION_MAJOR})
  if(name STREQUAL "nccl")
    set(version 2)
  endif()
  set(soname lib${name}.so.${version})
  set(exports "${CMAKE_CURRENT_BINARY_DIR}/${name}.map")
  configure_file(exports.map.in "${exports}" @ONLY)
  add_library(${target} SHARED ${ARGN})
  accrue_configure_target(${target})
  accrue_unity_build(${target} ptx "^ptx/" machine ".")
  # The generator expression keeps a multi-configuration build from adding a folder.
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LINK_DEPENDS "${exports}"
                        SOVERSION ${version}
                        LIBRARY_OUTPUT_DIRECTORY "$<1:${standin_dir}>")
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/kernels/include"
                             "${PROJECT_SOURCE_DIR}/runtime/include")
  target_include_directories(${target} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  # Unoptimised or sanitized, the interpreter is too slow for the suites that run under it.
  target_compile_options(${target} PRIVATE -O2 -fno-sanitize=all -ffp-contract=off
                         -fno-semantic-interposition)
  target_link_options(${target} PRIVATE "LINKER:--version-script=${exports}" LINKER:-z,nodelete
                      LINKER:-Bsymbolic-functions)
endfunction()

standin_add_library(cudart
  api/copies.cpp api/devices.cpp api/entry.cpp api/errors.cpp api/graphs.cpp api/launches.cpp
  api/probes.cpp api/streams.cpp
  model/capture.cpp model/kernels.cpp model/machine.cpp model/memory.cpp model/settings.cpp
  model/transfers.cpp model/work.cpp
  ptx/access.cpp ptx/assembler.cpp ptx/async_copy.cpp ptx/block.cpp ptx/collective.cpp
  ptx/comparison.cpp ptx/conversion.cpp ptx/floating.cpp ptx/integer.cpp ptx/lexer.cpp
  ptx/matrix.cpp ptx/module.cpp ptx/move.cpp ptx/scope.cpp ptx/shared_memory.cpp ptx/statement.cpp
  ptx/warp.cpp stop.cpp "${PROJECT_SOURCE_DIR}/runtime/backends/sim/shadow.cpp")
standin_add_library(cublas api/cublas.cpp)
standin_add_library(cublasLt api/cublas_lt.cpp)
target_link_libraries(standin_cublas PRIVATE standin_cudart)
target_link_libraries(standin_cublasLt PRIVATE standin_cudart)
add_dependencies(standin_cublas standin_cublasLt)
if(TARGET accrue_nccl)
  standin_add_library(nccl api/nccl.cpp)
  target_include_directories(standin_nccl SYSTEM PRIVATE "${NCCL_INCLUDE_DIR}")
  target_link_libraries(standin_nccl PRIVATE standin_cudart)
  add_dependencies(standin_cublas standin_nccl)
endif()

add_subdirectory(tests)

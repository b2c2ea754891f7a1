# Object files that become part of the CUDA back end.
add_library(accrue_cuda_kernels OBJECT
  ../convolution_in_tiles.cpp
  ../head_in_tiles.cpp
  ../walk.cpp
  accumulate.cu
  attention.cu
  channel_norm.cu
  convolution.cu
  dispatch.cpp
  gemm.cpp
  gemm_in_blocks.cpp
  generators.cu
  head.cpp
  indexing.cu
  lists.cu
  maps.cu
  pooling.cu
  reductions.cu
  rows.cu
  sort.cu
  tensor_cores/trial.cpp
)
add_library(accrue_tensor_core_kernels OBJECT tensor_cores/attention.cu tensor_cores/head.cu)
foreach(target IN ITEMS accrue_cuda_kernels accrue_tensor_core_kernels)
  accrue_configure_cuda_target(${target})
  set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET hidden
                        CUDA_VISIBILITY_PRESET hidden)
  target_include_directories(${target} PUBLIC "${PROJECT_SOURCE_DIR}/kernels/include")
  target_link_libraries(${target} PUBLIC CUDA::cudart CUDA::cublas CUDA::cublasLt)
endforeach()
target_link_libraries(accrue_cuda_kernels INTERFACE "$<TARGET_OBJECTS:accrue_tensor_core_kernels>")

# Their instructions start at capability 8.0, so that takes the place of every older architecture.
if(accrue_architectures AND accrue_lowest_architecture LESS 80)
  set(newer ${accrue_architectures})
  list(FILTER newer EXCLUDE REGEX "^(7.|80)(-.*)?$")
  set_target_properties(accrue_tensor_core_kernels PROPERTIES CUDA_ARCHITECTURES "80;${newer}")
endif()

# As on the CPU, multiplies and adds fuse only where the source says so.
set(flags --fmad=false)
if(ACCRUE_WERROR)
  list(APPEND flags -Xptxas=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error)
  # CUB's own kernels spill a little on some architectures, so they are held to it on one.
  if(NOT accrue_architectures STREQUAL "75")
    set_source_files_properties(sort.cu PROPERTIES COMPILE_OPTIONS -Xptxas=--disable-warnings)
  endif()
endif()
foreach(target IN ITEMS accrue_cuda_kernels accrue_tensor_core_kernels)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")
endforeach()

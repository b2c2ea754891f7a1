# Object files that become part of the CUDA back end.
add_library(accrue_cuda_kernels OBJECT
  ../walk.cpp
  accumulate.cu
  attention.cu
  dispatch.cpp
  gemm.cpp
  generators.cu
  indexing.cu
  lists.cu
  maps.cu
  reductions.cu
  rows.cu
  sort.cu
)
accrue_configure_cuda_target(accrue_cuda_kernels)
set_target_properties(accrue_cuda_kernels PROPERTIES CXX_VISIBILITY_PRESET hidden
                      CUDA_VISIBILITY_PRESET hidden)
target_include_directories(accrue_cuda_kernels PUBLIC "${PROJECT_SOURCE_DIR}/kernels/include")
target_link_libraries(accrue_cuda_kernels PUBLIC CUDA::cudart CUDA::cublas)

# As on the CPU, multiplies and adds fuse only where the source says so.
set(flags --fmad=false)
if(ACCRUE_WERROR)
  list(APPEND flags -Xptxas=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error)
  # CUB's own kernels spill a little on some architectures, so they are held to it on one.
  if(NOT accrue_architectures STREQUAL "75")
    set_source_files_properties(sort.cu PROPERTIES COMPILE_OPTIONS -Xptxas=--disable-warnings)
  endif()
endif()
target_compile_options(accrue_cuda_kernels PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")

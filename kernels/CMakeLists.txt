# Object files that become part of the one accrue library.
add_library(accrue_kernels OBJECT
  convolution_in_tiles.cpp
  cpu/attention/attention.cpp
  cpu/channels/channels.cpp
  cpu/convert.cpp
  cpu/convolution/convolution.cpp
  cpu/convolution/f64.cpp
  cpu/cpu.cpp
  cpu/gather_scatter.cpp
  cpu/generators.cpp
  cpu/head.cpp
  cpu/index_list.cpp
  cpu/indexing.cpp
  cpu/integer_maps.cpp
  cpu/lines.cpp
  cpu/list/lists.cpp
  cpu/map_driver.cpp
  cpu/maps.cpp
  cpu/max_driver.cpp
  cpu/parallel.cpp
  cpu/recurrent.cpp
  cpu/reduce_driver.cpp
  cpu/reductions.cpp
  cpu/rows/rows.cpp
  cpu/scratch.cpp
  head_in_tiles.cpp
  per_thread.cpp
  unload.cpp
  walk.cpp
)
accrue_configure_target(accrue_kernels)
accrue_hide_symbols(accrue_kernels)
target_include_directories(accrue_kernels PUBLIC "${PROJECT_SOURCE_DIR}/kernels/include")
target_link_libraries(accrue_kernels PRIVATE hwy::hwy Eigen3::Eigen Threads::Threads ${CMAKE_DL_LIBS})

# Multiplies and adds fuse only where the source says so; otherwise a loop and its tail could
# round differently. Nothing reads errno, and keeping it would stop square roots being inlined.
target_compile_options(accrue_kernels PRIVATE -ffp-contract=off -fno-math-errno)

# Lets the compiler turn stochastic rounding's choices between floats into vector selects.
set_source_files_properties(cpu/list/lists.cpp PROPERTIES COMPILE_OPTIONS -fno-trapping-math)

target_compile_options(accrue_kernels PRIVATE ${accrue_avx2_flags})
if(NOT ACCRUE_AVX512)
  target_compile_definitions(accrue_kernels PRIVATE ACCRUE_NO_AVX512)
endif()

include(cpu/gemm/sources.cmake)

# ThreadSanitizer cannot see the barriers inside the OpenMP library, and would report false races.
if(OpenMP_CXX_FOUND AND NOT ACCRUE_SANITIZE MATCHES "thread")
  target_link_libraries(accrue_kernels PRIVATE OpenMP::OpenMP_CXX)
endif()

if(ACCRUE_HAS_CUDA)
  add_subdirectory(cuda)
endif()

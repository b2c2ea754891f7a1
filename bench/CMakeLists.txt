# The measuring program, once for each library. run.py builds and drives both.

set(ACCRUE_BENCH_LIBTORCH "" CACHE PATH "A folder with libtorch's include/ and lib/")

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR ACCRUE_SANITIZE)
  message(STATUS "accrue: no benchmarks; they replace malloc, so need Linux and no sanitizer")
  return()
endif()

add_library(bench_measure OBJECT measure.cpp memory_probe.cpp)
accrue_configure_target(bench_measure)
target_link_libraries(bench_measure PUBLIC benchmark::benchmark)

add_executable(bench_accrue stream_workloads.cpp workloads.cpp vector_loop.cpp)
accrue_configure_target(bench_accrue)
target_link_libraries(bench_accrue PRIVATE bench_measure accrue::accrue
                      $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_CXX>)

add_library(bench_one_file OBJECT one_file.cpp)
accrue_configure_target(bench_one_file)
target_link_libraries(bench_one_file PRIVATE accrue::accrue)

if(ACCRUE_HAS_CUDA)
  add_executable(bench_gpu gpu/cub_add.cu gpu/main.cpp)
  accrue_configure_cuda_target(bench_gpu)
  target_link_libraries(bench_gpu PRIVATE accrue::accrue CUDA::cudart CUDA::cublas)
endif()

if(ACCRUE_BENCH_LIBTORCH)
  set(torch "${ACCRUE_BENCH_LIBTORCH}")
  # TorchConfig.cmake itself is not used: a CUDA build's would insist on a CUDA toolkit.
  set(config "${torch}/share/cmake/Torch/TorchConfig.cmake")
  if(EXISTS "${config}")
    file(STRINGS "${config}" old_string_abi REGEX "_GLIBCXX_USE_CXX11_ABI=0")
  endif()

  # libtorch brings its own OpenMP, and a second one in the process could slow it down.
  add_executable(bench_libtorch EXCLUDE_FROM_ALL workloads.cpp vector_loop.cpp)
  accrue_configure_target(bench_libtorch)
  set_target_properties(bench_libtorch PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_compile_definitions(bench_libtorch PRIVATE BENCH_LIBTORCH)
  if(old_string_abi)
    target_compile_definitions(bench_libtorch PRIVATE _GLIBCXX_USE_CXX11_ABI=0)
  endif()
  target_include_directories(bench_libtorch SYSTEM PRIVATE "${torch}/include"
                             "${torch}/include/torch/csrc/api/include")
  target_link_directories(bench_libtorch PRIVATE "${torch}/lib")
  target_link_libraries(bench_libtorch PRIVATE bench_measure torch_cpu c10)
endif()

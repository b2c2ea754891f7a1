# The workers of `accrue bench`. accrue's is part of that program, which compiles the peers' when
# it first needs them.

add_library(accrue_bench_worker STATIC
  own/families.cpp own/gpu_steps.cpp own/kernels.cpp own/limits.cpp own/loading.cpp
  own/precision.cpp own/streams.cpp own/transformer.cpp
  worker/compare.cpp worker/contents.cpp worker/layout.cpp
  worker/memory_probe.cpp worker/mlp.cpp worker/protocol.cpp worker/serve.cpp workloads/engine.cpp
  workloads/families.cpp workloads/networks.cpp workloads/operands.cpp workloads/products.cpp
  workloads/steps.cpp)
accrue_configure_target(accrue_bench_worker)
target_link_libraries(accrue_bench_worker PUBLIC accrue::accrue
                      PRIVATE ${CMAKE_DL_LIBS} $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_CXX>)
# As the peers' workers are built: at -O2, and as one file.
target_compile_options(accrue_bench_worker PRIVATE -O2)
accrue_unity_build(accrue_bench_worker)

if(ACCRUE_HAS_CUDA)
  add_library(accrue_bench_cuda MODULE peers/cuda/cublas.cpp peers/cuda/services.cpp)
  accrue_configure_target(accrue_bench_cuda)
  target_link_libraries(accrue_bench_cuda PRIVATE CUDA::cudart CUDA::cublas ${CMAKE_DL_LIBS})
  target_include_directories(accrue_bench_cuda PRIVATE include
                             "${PROJECT_SOURCE_DIR}/kernels/include")
  target_link_options(accrue_bench_cuda PRIVATE LINKER:--no-undefined LINKER:--enable-new-dtags)
  set_target_properties(accrue_bench_cuda PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON
                        LIBRARY_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}/runtime/accrue>")
  add_dependencies(accrue_bench_worker accrue_bench_cuda)
endif()

# Never built: it gives linters the flags for these files.
add_library(accrue_bench_on_demand OBJECT EXCLUDE_FROM_ALL
  peers/eigen.cpp peers/openblas.cpp workloads/one_file.cpp
  ../examples/kernels/my_loop.cpp)
accrue_configure_target(accrue_bench_on_demand)
target_link_libraries(accrue_bench_on_demand PRIVATE accrue::accrue Eigen3::Eigen)

add_subdirectory(results)
add_subdirectory(driver)

# The `accrue bench` command.
add_custom_target(accrue_commit
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}" -P "${CMAKE_CURRENT_SOURCE_DIR}/commit.cmake"
  BYPRODUCTS commit.cpp
  VERBATIM)

set(commit "${CMAKE_CURRENT_BINARY_DIR}/commit.cpp")
set_property(SOURCE "${commit}" PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)

accrue_add_tool_library(accrue_bench_driver
  kernel_probe.cpp machine.cpp peers.cpp quantities.cpp run.cpp runner.cpp sampling.cpp table.cpp
  toolchain.cpp workers.cpp ../plan/accumulation.cpp ../plan/costs.cpp ../plan/goals.cpp
  ../plan/gpu.cpp ../plan/networks.cpp ../plan/plan.cpp ../plan/tensor_lists.cpp
  ../plan/training.cpp ../plan/transformer.cpp "${commit}")
add_dependencies(accrue_bench_driver accrue_commit)
accrue_embed(accrue_bench_driver bench_files
             "${PROJECT_SOURCE_DIR}" bench/peers/* "${PROJECT_SOURCE_DIR}" bench/worker/*
             "${PROJECT_SOURCE_DIR}" bench/workloads/* "${PROJECT_SOURCE_DIR}" torch-api/include/*.h
             "${PROJECT_SOURCE_DIR}/bench" include/*.h "${PROJECT_SOURCE_DIR}/kernels" include/*.h
             "${PROJECT_SOURCE_DIR}/runtime" include/*.h "${PROJECT_BINARY_DIR}/runtime" include/*.h)
target_link_libraries(accrue_bench_driver PRIVATE accrue_bench_results accrue_bench_worker
                      accrue_cli_compat)
target_compile_definitions(accrue_bench_driver PRIVATE
  ACCRUE_PROGRAM_VERSION="${PROJECT_VERSION}" ACCRUE_BUILD_TYPE="$<CONFIG>"
  "ACCRUE_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\""
  "ACCRUE_NVCC=\"${CMAKE_CUDA_COMPILER}\"")

target_sources(accrue_cli PRIVATE command.cpp)
target_link_libraries(accrue_cli PRIVATE accrue_bench_driver)
target_compile_definitions(accrue_cli PRIVATE ACCRUE_HAS_BENCH)

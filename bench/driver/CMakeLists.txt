# The `accrue bench` command.
add_custom_target(accrue_commit
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}" -P "${CMAKE_CURRENT_SOURCE_DIR}/commit.cmake"
  BYPRODUCTS commit.cpp
  VERBATIM)

add_library(accrue_bench_driver STATIC
  command.cpp machine.cpp peers.cpp quantities.cpp run.cpp runner.cpp sampling.cpp table.cpp
  toolchain.cpp workers.cpp ../plan/accumulation.cpp ../plan/costs.cpp ../plan/goals.cpp
  ../plan/plan.cpp ../plan/tensor_lists.cpp ../plan/training.cpp
  "${CMAKE_CURRENT_BINARY_DIR}/commit.cpp")
add_dependencies(accrue_bench_driver accrue_commit)
accrue_configure_cli_target(accrue_bench_driver)
accrue_embed(accrue_bench_driver bench_files
             "${PROJECT_SOURCE_DIR}" bench/peers/* "${PROJECT_SOURCE_DIR}" bench/worker/*
             "${PROJECT_SOURCE_DIR}" bench/workloads/*
             "${PROJECT_SOURCE_DIR}/bench" include/*.h "${PROJECT_SOURCE_DIR}/kernels" include/*.h
             "${PROJECT_SOURCE_DIR}/runtime" include/*.h "${PROJECT_BINARY_DIR}/runtime" include/*.h)
target_link_libraries(accrue_bench_driver PRIVATE accrue_bench_results accrue_bench_worker
                      accrue_cli_compat benchmark::benchmark CLI11::CLI11)
set_property(SOURCE machine.cpp PROPERTY COMPILE_DEFINITIONS
             ACCRUE_PROGRAM_VERSION="${PROJECT_VERSION}" ACCRUE_BUILD_TYPE="$<CONFIG>"
             "ACCRUE_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")

target_link_libraries(accrue_cli PRIVATE accrue_bench_driver)
target_compile_definitions(accrue_cli PRIVATE ACCRUE_HAS_BENCH)

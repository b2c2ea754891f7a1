accrue_add_test(nn_tests
  SOURCES
    clip_test.cpp
    convolution_layers_test.cpp
    gradcheck_test.cpp
    layers_test.cpp
    master_copy_test.cpp
    module_test.cpp
    optimizer_test.cpp
    overlap_test.cpp
    raw_kernels_test.cpp
  LIBRARIES test_support
)

# Counting allocations replaces malloc, as the sanitizers do.
if(NOT ACCRUE_SANITIZE)
  target_sources(nn_tests PRIVATE allocation_test.cpp "${PROJECT_SOURCE_DIR}/bench/worker/memory_probe.cpp")
endif()

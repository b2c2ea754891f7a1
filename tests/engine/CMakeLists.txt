accrue_add_test(engine_tests
  SOURCES
    accumulate_grad_test.cpp
    at_source_test.cpp
    checkpoint_test.cpp
    entry_points_test.cpp
    function_test.cpp
    grad_type_test.cpp
    hooks_test.cpp
    in_place_test.cpp
    input_buffer_test.cpp
    lifetime_test.cpp
    node_test.cpp
    overwrite_test.cpp
    random_graph_test.cpp
    recovery_test.cpp
    revision_test.cpp
    scheduling_test.cpp
    sparse_grad_test.cpp
    threads_test.cpp
  LIBRARIES test_support
)

# Counting allocations replaces malloc, as the sanitizers do.
if(NOT ACCRUE_SANITIZE)
  accrue_add_test(allocation_tests
    SOURCES allocation_test.cpp "${PROJECT_SOURCE_DIR}/bench/worker/memory_probe.cpp"
    LIBRARIES test_support
  )
endif()

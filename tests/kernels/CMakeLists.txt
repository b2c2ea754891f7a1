accrue_add_test(kernel_tests
  SOURCES
    gemm_test.cpp
    generators_test.cpp
    indexing_test.cpp
    list_test.cpp
    map_layout_test.cpp
    map_values_test.cpp
    optimizer_test.cpp
    reduction_test.cpp
    rows_test.cpp
    support.cpp
    table_test.cpp
    threads_test.cpp
  LIBRARIES accrue_kernels
)

add_test(NAME EigenBuildsShareNoCode
  COMMAND "${CMAKE_COMMAND}" "-DNM=${CMAKE_NM}" "-DOBJECTS=$<TARGET_OBJECTS:accrue_kernels>"
          -P "${CMAKE_CURRENT_SOURCE_DIR}/eigen_symbols.cmake")
set_tests_properties(EigenBuildsShareNoCode PROPERTIES
                     LABELS kernel_tests SKIP_REGULAR_EXPRESSION "Skipped:")

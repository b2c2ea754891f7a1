# Unlike the tests themselves, the models are optimised: all the arithmetic passes through them.
add_library(bfloat16_models STATIC bfloat16_models.cpp)
accrue_configure_target(bfloat16_models)
target_include_directories(bfloat16_models PRIVATE "${PROJECT_SOURCE_DIR}/kernels/include")
target_compile_options(bfloat16_models PRIVATE -O2 -ffp-contract=off -fno-sanitize=undefined)
target_link_libraries(bfloat16_models PRIVATE GTest::gtest)

accrue_add_test(kernel_tests
  SOURCES
    attention_test.cpp
    convolution_test.cpp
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
  LIBRARIES accrue_kernels bfloat16_models
)

add_test(NAME EigenBuildsShareNoCode
  COMMAND "${CMAKE_COMMAND}" "-DNM=${CMAKE_NM}" "-DOBJECTS=$<TARGET_OBJECTS:accrue_kernels>"
          -P "${CMAKE_CURRENT_SOURCE_DIR}/eigen_symbols.cmake")
set_tests_properties(EigenBuildsShareNoCode PROPERTIES
                     LABELS kernel_tests SKIP_REGULAR_EXPRESSION "Skipped:")

accrue_add_test(accumulate_tests
  SOURCES
    batch_test.cpp
    contribution_test.cpp
    joined_test.cpp
    mixed_types_test.cpp
    model_test.cpp
    partial_sum_test.cpp
    reference_sums.cpp
    settings_test.cpp
  LIBRARIES test_support bfloat16_models
)

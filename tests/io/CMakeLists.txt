accrue_add_test(io_tests SOURCES safetensors_test.cpp LIBRARIES test_support)

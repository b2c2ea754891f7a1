accrue_add_test(io_tests
  SOURCES checkpoint_test.cpp dlpack_test.cpp load_weights_test.cpp safetensors_test.cpp
          resume_test.cpp serialize_test.cpp
  LIBRARIES test_support dlpack::dlpack
)

# These use only the CPU, so the device suites leave them out.
accrue_add_test(file_tests SOURCES durability_test.cpp format_test.cpp LIBRARIES test_support)
set_source_files_properties(format_test.cpp PROPERTIES
                            COMPILE_DEFINITIONS ACCRUE_IO_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")

set(ACCRUE_TEST_PYTHON "" CACHE FILEPATH "A Python that has PyTorch and safetensors")
if(ACCRUE_TEST_PYTHON)
  add_library(io_bridge MODULE bridge.cpp)
  accrue_configure_target(io_bridge)
  target_link_libraries(io_bridge PRIVATE accrue)
  add_test(NAME Io.AgainstPytorch COMMAND "${ACCRUE_TEST_PYTHON}" -B ../support/run_tests.py
           io_against_pytorch WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(Io.AgainstPytorch PROPERTIES ENVIRONMENT ACCRUE_BRIDGE=$<TARGET_FILE:io_bridge>)
else()
  add_test(NAME Io.AgainstPytorch COMMAND "${CMAKE_COMMAND}" -E echo
           "Skipped: set ACCRUE_TEST_PYTHON to a Python that has PyTorch and safetensors.")
endif()
set_tests_properties(Io.AgainstPytorch PROPERTIES SKIP_REGULAR_EXPRESSION "^Skipped" TIMEOUT 600
                     LABELS io_tests)

# It has its own copy of the readers, so that the rest of the library needs no instrumented build.
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  file(GLOB readers "${PROJECT_SOURCE_DIR}/runtime/io/*.cpp")
  list(FILTER readers EXCLUDE REGEX "dlpack\\.cpp$")
  add_executable(checkpoint_fuzzer EXCLUDE_FROM_ALL fuzzer.cpp ${readers})
  accrue_configure_target(checkpoint_fuzzer)
  accrue_unity_build(checkpoint_fuzzer)
  set_target_properties(checkpoint_fuzzer PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  set(fuzzing -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_compile_options(checkpoint_fuzzer PRIVATE -O1 ${fuzzing})
  target_link_options(checkpoint_fuzzer PRIVATE ${fuzzing})
  target_link_libraries(checkpoint_fuzzer PRIVATE accrue nlohmann_json::nlohmann_json)
endif()

accrue_add_test(stream_tests
  SOURCES
    allocator_test.cpp
    cache_limit_test.cpp
    checker_test.cpp
    fault_test.cpp
    mutation_test.cpp
    reference_trace_test.cpp
    scenario_test.cpp
    spread_graph.cpp
    stream_test.cpp
    trace_test.cpp
  LIBRARIES test_support nlohmann_json::nlohmann_json
)
set_source_files_properties(checker_test.cpp PROPERTIES COMPILE_OPTIONS -g1
                            SKIP_PRECOMPILE_HEADERS ON)

add_executable(unchanged_program unchanged_program.cpp)
accrue_configure_target(unchanged_program)
target_link_libraries(unchanged_program PRIVATE accrue)
add_test(NAME Checker.RunsAnUnchangedProgram
         COMMAND "${CMAKE_COMMAND}"
                 "-DPROGRAM=${CMAKE_CROSSCOMPILING_EMULATOR};$<TARGET_FILE:unchanged_program>"
                 -P "${CMAKE_CURRENT_SOURCE_DIR}/environment.cmake")

include(GoogleTest)

# accrue_add_test(<name> SOURCES <files>... LIBRARIES <targets>...); each test is labelled <name>.
function(accrue_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  accrue_configure_target(${name})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  # Tests spend their time in the library; optimising them would only slow the build.
  target_compile_options(${name} PRIVATE -O0)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       PROPERTIES LABELS "${name}" TIMEOUT 600)
endfunction()

add_subdirectory(kernels)
add_subdirectory(layering)

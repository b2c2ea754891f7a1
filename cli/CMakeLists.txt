# accrue_embed(<target> <function> {<folder> <glob>}...) gives the target a function that returns
# the files that match, by their paths in their folders.
function(accrue_embed target name)
  while(ARGN)
    list(POP_FRONT ARGN folder glob)
    file(GLOB_RECURSE found RELATIVE "${folder}" CONFIGURE_DEPENDS "${folder}/${glob}")
    list(APPEND paths ${found})
    list(TRANSFORM found PREPEND "${folder}/")
    list(APPEND files ${found})
  endwhile()
  set(script "${PROJECT_SOURCE_DIR}/cli/support/embed.cmake")
  add_custom_command(OUTPUT ${name}.cpp
    COMMAND "${CMAKE_COMMAND}" -DNAME=${name} "-DFILES=${files}" "-DPATHS=${paths}" -P "${script}"
    DEPENDS "${script}" ${files}
    VERBATIM)
  target_sources(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp")
endfunction()

# This code only parses and prints, and optimising its libraries would triple the build's time.
function(accrue_configure_cli_target target)
  accrue_configure_target(${target})
  target_compile_options(${target} PRIVATE -O0)
endfunction()

add_library(accrue_cli_support STATIC
  support/cache.cpp support/embedded.cpp support/process.cpp support/signals.cpp support/text.cpp)
accrue_configure_cli_target(accrue_cli_support)

add_library(accrue_cli_compat STATIC
  compat/command.cpp compat/compiler.cpp compat/elf.cpp compat/fetch_conda.cpp compat/fetch_pip.cpp
  compat/installation.cpp compat/matrix.cpp compat/probe.cpp compat/report_json.cpp
  compat/report_junit.cpp compat/report_text.cpp compat/request.cpp compat/standins.cpp)
accrue_configure_cli_target(accrue_cli_compat)
accrue_embed(accrue_cli_compat compat_files
             "${PROJECT_SOURCE_DIR}/compat" include/*.h "${PROJECT_SOURCE_DIR}/compat" suite/*.h
             "${PROJECT_SOURCE_DIR}/compat" suite/*.cpp "${CMAKE_CURRENT_SOURCE_DIR}/compat" standin/*)
target_link_libraries(accrue_cli_compat PUBLIC accrue_cli_support accrue::compat
                      PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

add_executable(accrue_cli devices.cpp main.cpp)
accrue_configure_cli_target(accrue_cli)
target_link_libraries(accrue_cli PRIVATE accrue_cli_compat accrue::accrue CLI11::CLI11
                      nlohmann_json::nlohmann_json)
set_target_properties(accrue_cli PROPERTIES OUTPUT_NAME accrue INSTALL_RPATH
                      "$ORIGIN/../${CMAKE_INSTALL_LIBDIR};$ORIGIN/../${CMAKE_INSTALL_LIBDIR}/accrue")
target_compile_definitions(accrue_cli PRIVATE ACCRUE_PROGRAM_VERSION="${PROJECT_VERSION}")

if(ACCRUE_BUILD_BENCH)
  add_subdirectory(bench)
  target_link_libraries(accrue_cli PRIVATE accrue_bench_driver)
  target_compile_definitions(accrue_cli PRIVATE ACCRUE_HAS_BENCH)
endif()

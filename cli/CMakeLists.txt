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
  # clang-tidy reads the unity files without a build, so before this file exists.
  set_property(SOURCE "${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp" PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# The tools only parse and print, and their time goes on library headers. So each target is compiled
# unoptimised, and as one file.
function(accrue_configure_tool target)
  accrue_configure_target(${target})
  target_compile_options(${target} PRIVATE -O0)
  accrue_unity_build(${target})
endfunction()

function(accrue_add_tool_library target)
  add_library(${target} STATIC ${ARGN})
  accrue_configure_tool(${target})
endfunction()

accrue_add_tool_library(accrue_cli_support
  support/cache.cpp support/compiler.cpp support/embedded.cpp support/process.cpp
  support/signals.cpp support/text.cpp)
target_link_libraries(accrue_cli_support PUBLIC accrue::accrue)

# compat/tool and bench add the files that declare their flags, so that CLI11 is compiled once.
add_executable(accrue_cli devices.cpp main.cpp)
accrue_configure_tool(accrue_cli)
target_link_libraries(accrue_cli PRIVATE accrue_cli_support CLI11::CLI11 nlohmann_json::nlohmann_json)
set_target_properties(accrue_cli PROPERTIES OUTPUT_NAME accrue INSTALL_RPATH
                      "$ORIGIN/../${CMAKE_INSTALL_LIBDIR};$ORIGIN/../${CMAKE_INSTALL_LIBDIR}/accrue")
target_compile_definitions(accrue_cli PRIVATE ACCRUE_PROGRAM_VERSION="${PROJECT_VERSION}")

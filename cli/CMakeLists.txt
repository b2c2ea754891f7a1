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

# compat/tool and bench/driver add their commands to it.
add_executable(accrue_cli devices.cpp main.cpp)
accrue_configure_cli_target(accrue_cli)
target_link_libraries(accrue_cli PRIVATE accrue_cli_support accrue::accrue CLI11::CLI11
                      nlohmann_json::nlohmann_json)
set_target_properties(accrue_cli PROPERTIES OUTPUT_NAME accrue INSTALL_RPATH
                      "$ORIGIN/../${CMAKE_INSTALL_LIBDIR};$ORIGIN/../${CMAKE_INSTALL_LIBDIR}/accrue")
target_compile_definitions(accrue_cli PRIVATE ACCRUE_PROGRAM_VERSION="${PROJECT_VERSION}")

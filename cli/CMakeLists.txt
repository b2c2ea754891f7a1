file(GLOB_RECURSE embedded RELATIVE "${PROJECT_SOURCE_DIR}" CONFIGURE_DEPENDS
     "${PROJECT_SOURCE_DIR}/compat/include/*.h" "${PROJECT_SOURCE_DIR}/compat/suite/*.h"
     "${PROJECT_SOURCE_DIR}/compat/suite/*.cpp" "${PROJECT_SOURCE_DIR}/cli/compat/standin/*")
list(TRANSFORM embedded PREPEND "${PROJECT_SOURCE_DIR}/" OUTPUT_VARIABLE embedded_paths)
add_custom_command(OUTPUT embedded.cpp
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}" "-DFILES=${embedded}"
          -DOUTPUT=embedded.cpp -P "${CMAKE_CURRENT_SOURCE_DIR}/support/embed.cmake"
  DEPENDS support/embed.cmake ${embedded_paths}
  VERBATIM)

add_executable(accrue_cli
  compat/cache.cpp compat/command.cpp compat/compiler.cpp compat/elf.cpp compat/fetch_conda.cpp
  compat/fetch_pip.cpp compat/installation.cpp compat/matrix.cpp compat/probe.cpp
  support/process.cpp compat/report_json.cpp compat/report_junit.cpp compat/report_text.cpp
  compat/request.cpp compat/standins.cpp support/text.cpp devices.cpp main.cpp
  "${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp")
accrue_configure_target(accrue_cli)
target_link_libraries(accrue_cli PRIVATE accrue::accrue accrue::compat CLI11::CLI11
                      nlohmann_json::nlohmann_json)
# Its own code only parses and prints, and optimising those libraries would triple the build's time.
target_compile_options(accrue_cli PRIVATE -O0)
set_target_properties(accrue_cli PROPERTIES OUTPUT_NAME accrue
                      INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")
target_compile_definitions(accrue_cli PRIVATE ACCRUE_PROGRAM_VERSION="${PROJECT_VERSION}")

add_executable(accrue_cli devices.cpp main.cpp)
accrue_configure_target(accrue_cli)
target_link_libraries(accrue_cli PRIVATE accrue::accrue CLI11::CLI11 nlohmann_json::nlohmann_json)
# Its own code only parses and prints, and optimising those libraries would triple the build's time.
target_compile_options(accrue_cli PRIVATE -O0)
set_target_properties(accrue_cli PROPERTIES OUTPUT_NAME accrue
                      INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")
target_compile_definitions(accrue_cli PRIVATE ACCRUE_PROGRAM_VERSION="${PROJECT_VERSION}")

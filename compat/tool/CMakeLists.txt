# The `accrue compat` command.
add_library(accrue_cli_compat STATIC
  command.cpp compiler.cpp elf.cpp fetch_conda.cpp fetch_pip.cpp installation.cpp matrix.cpp
  probe.cpp report_json.cpp report_junit.cpp report_text.cpp request.cpp standins.cpp)
accrue_configure_cli_target(accrue_cli_compat)
accrue_embed(accrue_cli_compat compat_files
             "${PROJECT_SOURCE_DIR}/compat" include/*.h "${PROJECT_SOURCE_DIR}/compat" suite/*.h
             "${PROJECT_SOURCE_DIR}/compat" suite/*.cpp "${CMAKE_CURRENT_SOURCE_DIR}" standin/*)
target_link_libraries(accrue_cli_compat PUBLIC accrue_cli_support accrue::compat
                      PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
target_link_libraries(accrue_cli PRIVATE accrue_cli_compat)

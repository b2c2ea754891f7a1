add_library(accrue_bench_results STATIC
  csv.cpp figures.cpp json.cpp names.cpp replace_file.cpp validate.cpp)
accrue_configure_target(accrue_bench_results)
target_link_libraries(accrue_bench_results PUBLIC accrue_cli_support
                      PRIVATE nlohmann_json::nlohmann_json)
# It only parses and prints, and optimising those libraries would triple the build's time.
target_compile_options(accrue_bench_results PRIVATE -O0)

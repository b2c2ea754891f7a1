# The files that `accrue bench` writes, and the commands that read them.
accrue_add_tool_library(accrue_bench_results
  compare.cpp compare_text.cpp csv.cpp figures.cpp format.cpp json.cpp replace_file.cpp
  report.cpp standings.cpp statistics.cpp validate.cpp)
target_link_libraries(accrue_bench_results PUBLIC accrue_cli_support
                      PRIVATE nlohmann_json::nlohmann_json)

set(page "${CMAKE_CURRENT_SOURCE_DIR}/page" *)
if(accrue_chart_js)
  configure_file("${accrue_chart_js}" chart_js/chart.min.js COPYONLY)
  list(APPEND page "${CMAKE_CURRENT_BINARY_DIR}/chart_js" *)
endif()
accrue_embed(accrue_bench_results page_files ${page})

target_sources(accrue_cli PRIVATE commands.cpp)
target_link_libraries(accrue_cli PRIVATE accrue_bench_results)

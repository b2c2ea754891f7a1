# Sets `variable` to the text of the files, and configures again when one of them changes.
function(accrue_read_files variable)
  set(all "")
  foreach(file IN LISTS ARGN)
    file(READ "${file}" text)
    string(APPEND all "${text}")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  set(${variable} "${all}" PARENT_SCOPE)
endfunction()

accrue_read_files(html page/page.html)
accrue_read_files(style page/page.css)
accrue_read_files(script page/charts.js page/page.js)
accrue_read_files(chart_js ${accrue_chart_js})
configure_file(page/files.cpp.in page_files.cpp @ONLY)

add_library(accrue_bench_results STATIC
  commands.cpp compare.cpp compare_text.cpp csv.cpp drift.cpp figures.cpp json.cpp names.cpp
  replace_file.cpp report.cpp statistics.cpp validate.cpp
  "${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp")
accrue_configure_cli_target(accrue_bench_results)
target_link_libraries(accrue_bench_results PUBLIC accrue_cli_support
                      PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

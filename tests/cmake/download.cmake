# A newer compiler may warn about an old release, whose own build makes every warning an error.
cmake_minimum_required(VERSION 3.22)
include("${CMAKE_CURRENT_LIST_DIR}/support.cmake")

set(project "${CMAKE_CURRENT_LIST_DIR}/download_project")
run_cmake(0 "" ${common} -S "${project}" "-DFETCHCONTENT_SOURCE_DIR_ACCRUE_STRICT=${project}/strict")
run_cmake(0 "" --build "${SCRATCH}/build" --target strict)

run_cmake(0 "" -S "${project}/strict" -B "${SCRATCH}/alone" -G "${GENERATOR}"
          "-DCMAKE_CXX_COMPILER=${CXX}")
run_cmake("[1-9]" "error: .*zero.size" --build "${SCRATCH}/alone")

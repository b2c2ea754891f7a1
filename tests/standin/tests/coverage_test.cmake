# Runs two cases of planted_bugs that end normally, and checks the coverage of the two together.
file(REMOVE_RECURSE "${FOLDER}")
set(ENV{STANDIN_COVERAGE} "${FOLDER}")
foreach(case IN ITEMS Control PinnedResultReadEarly)
  execute_process(COMMAND "${PROGRAM}" ${case})
endforeach()
include("${CMAKE_CURRENT_LIST_DIR}/../coverage.cmake")

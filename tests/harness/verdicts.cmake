# cmake -DCOMMAND=<a program of the sample tests> -DFILTER=<its flag for a filter> -P verdicts.cmake
cmake_minimum_required(VERSION 3.22)

function(expect filter status pattern)
  execute_process(COMMAND ${COMMAND} "${FILTER}${filter}" RESULT_VARIABLE result
                  OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(NOT result EQUAL status OR NOT output MATCHES "${pattern}")
    message(SEND_ERROR "${filter}: expected status ${status} and \"${pattern}\", got ${result} and\n"
                       "${output}")
  endif()
endfunction()

expect(*Mixed* 0 OK)
expect(*Mixed*skips 1 "No test passed")
expect(*SkippedSuite* 1 "No test passed")
expect(*NoSuchTest* 1 "No test passed")
expect(*Failing* 1 FAILED)

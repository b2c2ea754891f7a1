if(NOT Python3_FOUND)
  message(WARNING "accrue: without Python 3, `accrue compat` is not tested.")
  return()
endif()

foreach(part IN ITEMS probe matrix fetch command)
  add_test(NAME Cli.compat.${part} COMMAND ${accrue_unittest} ${part}_test
           WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(Cli.compat.${part} PROPERTIES LABELS cli_tests TIMEOUT 300 ENVIRONMENT
                       "ACCRUE=$<TARGET_FILE:accrue_cli>;ACCRUE_TEST_CXX=${CMAKE_CXX_COMPILER}")
endforeach()

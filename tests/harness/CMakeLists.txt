# A CTest entry that runs a whole program of tests passes only if one of them does.
add_executable(sample_tests sample_test.cpp)
accrue_configure_test(sample_tests)
add_test(NAME Harness.GoogleTestProgramFailsUnlessATestPasses
         COMMAND "${CMAKE_COMMAND}" "-DCOMMAND=${CMAKE_CROSSCOMPILING_EMULATOR};$<TARGET_FILE:sample_tests>"
                 -DFILTER=--gtest_filter= -P "${CMAKE_CURRENT_SOURCE_DIR}/verdicts.cmake")
if(Python3_FOUND)
  add_test(NAME Harness.PythonProgramFailsUnlessATestPasses
           COMMAND "${CMAKE_COMMAND}" "-DCOMMAND=${accrue_unittest};sample_test" -DFILTER=-k
                   -P "${CMAKE_CURRENT_SOURCE_DIR}/verdicts.cmake"
           WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
endif()

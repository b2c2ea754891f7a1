add_test(NAME Layering.IncludesPointDownwards
         COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}"
                 -P "${CMAKE_CURRENT_SOURCE_DIR}/check.cmake")
add_test(NAME Layering.CheckRefusesPlantedViolations
         COMMAND "${CMAKE_COMMAND}" "-DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/scratch"
                 -P "${CMAKE_CURRENT_SOURCE_DIR}/self_test.cmake")

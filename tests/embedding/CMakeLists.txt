# What a host program may do around the library: exit, fork, and change floating-point modes.
# OpenMP rules out the precompiled header that comes with test_support.
accrue_add_test(embedding_tests SOURCES float_mode_test.cpp fork_test.cpp LIBRARIES accrue)
if(OpenMP_CXX_FOUND AND NOT ACCRUE_SANITIZE MATCHES "thread")
  target_link_libraries(embedding_tests PRIVATE OpenMP::OpenMP_CXX)
endif()
if(ACCRUE_SANITIZE)
  target_compile_definitions(embedding_tests PRIVATE ACCRUE_SANITIZED)
endif()

add_executable(late_training late_training.cpp)
accrue_configure_target(late_training)
target_link_libraries(late_training PRIVATE accrue)
add_dependencies(embedding_tests late_training)  # CI builds a test by its label.
foreach(owner IN ITEMS Static MainThreadLocal ThreadLocal ThreadKey)
  add_test(NAME Destructors.MayTrainAndSave.${owner} COMMAND late_training ${owner})
  set_tests_properties(Destructors.MayTrainAndSave.${owner} PROPERTIES LABELS embedding_tests)
endforeach()

add_test(NAME Sources.UseOnlyLocksAndThreadStateThatSurviveForkAndExit
         COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}"
                 -P "${CMAKE_CURRENT_SOURCE_DIR}/shared_state.cmake")

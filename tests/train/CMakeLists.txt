# The manual's recipes are compiled as they stand on the page.
set(page "${PROJECT_SOURCE_DIR}/docs/recipes.md")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${page}")
file(READ "${page}" text)
string(REGEX REPLACE "```\n[^`]*(`[^`]+`[^`]*)*```cpp\n" "" recipes "```\n${text}```cpp\n")
file(CONFIGURE OUTPUT page/recipes.inc CONTENT "@recipes@" @ONLY)
include_directories("${CMAKE_CURRENT_BINARY_DIR}/page")

accrue_add_test(train_tests SOURCES backward_batch_test.cpp capture_test.cpp invariance_test.cpp
                        micro_batch_test.cpp precision_test.cpp random_model.cpp recipes_test.cpp
                        batch_norm_test.cpp window_test.cpp
                LIBRARIES test_support)

if(TARGET accrue_nccl)
  add_executable(nccl_tests nccl_test.cpp)
  accrue_configure_test(nccl_tests test_support accrue::nccl)
  foreach(notices IN ITEMS 0 1)
    add_test(NAME Cuda.Nccl.NoticesLoss${notices} COMMAND nccl_tests --gtest_brief=1)
    set_tests_properties(Cuda.Nccl.NoticesLoss${notices} PROPERTIES FAIL_REGULAR_EXPRESSION SKIPPED
      TIMEOUT 300 ENVIRONMENT "LD_LIBRARY_PATH=${ACCRUE_STANDIN_DIR};STANDIN_NCCL_NOTICES=${notices}")
  endforeach()
endif()

if(NOT TARGET accrue_mpi)
  add_test(NAME Ranks COMMAND "${CMAKE_COMMAND}" -E echo "Skipped: this build has no MPI")
  set_tests_properties(Ranks PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
  return()
endif()

add_executable(rank_tests ranks_test.cpp)
accrue_configure_test(rank_tests test_support accrue::mpi)
set(launch "${MPIEXEC_EXECUTABLE}" ${MPIEXEC_NUMPROC_FLAG})
add_test(NAME Ranks.Two COMMAND ${launch} 2 $<TARGET_FILE:rank_tests> --gtest_brief=1)
add_test(NAME Ranks.Four COMMAND ${launch} 4 $<TARGET_FILE:rank_tests> --gtest_brief=1)
add_test(NAME Ranks.TwoOnADevice COMMAND ${launch} 2 $<TARGET_FILE:rank_tests> --gtest_brief=1)
add_test(NAME Ranks.LostRankEndsTheJob
         COMMAND "${CMAKE_COMMAND}" "-DLAUNCH=${launch};3;$<TARGET_FILE:rank_tests>"
                 -P "${CMAKE_CURRENT_SOURCE_DIR}/lost_rank.cmake")

set_tests_properties(Ranks.Two Ranks.Four Ranks.LostRankEndsTheJob
                     PROPERTIES ENVIRONMENT "${mpi_environment}" TIMEOUT 300)
set_tests_properties(Ranks.TwoOnADevice PROPERTIES TIMEOUT 300
                     ENVIRONMENT "${mpi_environment};ACCRUE_TEST_DEVICE=sim:2;ACCRUE_TEST_STREAM=side")

add_executable(mpi_host mpi_host.cpp)
accrue_configure_target(mpi_host)
target_link_libraries(mpi_host PRIVATE accrue::mpi MPI::MPI_CXX)
function(add_host_test name case expected)
  add_test(NAME Ranks.${name} COMMAND ${launch} 2 $<TARGET_FILE:mpi_host> ${case})
  set_tests_properties(Ranks.${name} PROPERTIES ENVIRONMENT "${mpi_environment}" TIMEOUT 120
                       PASS_REGULAR_EXPRESSION "${expected}" FAIL_REGULAR_EXPRESSION wrong)
endfunction()
add_host_test(HostThatFinalisesEarlyIsAnError host_ends_in_sum "rank 1 has left the group")
add_host_test(HostThatNeverJoinsIsAnError host_ends_in_join "rank 1 has finalised MPI")
add_host_test(GroupsWorkSideBySide threads "right.*right")
add_host_test(GroupsWorkSideBySideAndWarnOfTheHostsLevel host_threads "MPI_Init_thread.*right.*right")
add_host_test(ThatLoadBeforeTheyJoinDrawDifferentNumbers early_load "right.*right")
add_host_test(GroupsGiveBackTheirCommunicators many "right.*right")

if(TARGET accrue_nccl)
  target_link_libraries(rank_tests PRIVATE accrue::nccl)
  target_compile_definitions(rank_tests PRIVATE HAS_NCCL)
  foreach(ranks IN ITEMS 2 4)
    add_test(NAME Cuda.Nccl.Ranks${ranks}
             COMMAND ${launch} ${ranks} $<TARGET_FILE:rank_tests> --gtest_brief=1 nccl)
    set_tests_properties(Cuda.Nccl.Ranks${ranks} PROPERTIES TIMEOUT 300
                         ENVIRONMENT "${mpi_environment};LD_LIBRARY_PATH=${ACCRUE_STANDIN_DIR}")
  endforeach()
  # For scripts/gpu_report.sh: on whatever CUDA the environment has, and only with `ctest -C OnGpus`.
  add_test(NAME Ranks.OnGpus CONFIGURATIONS OnGpus
           COMMAND ${launch} 2 $<TARGET_FILE:rank_tests> --gtest_brief=1 nccl)
  set_tests_properties(Ranks.OnGpus PROPERTIES ENVIRONMENT "${mpi_environment}")
endif()

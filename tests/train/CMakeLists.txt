accrue_add_test(train_tests SOURCES precision_test.cpp window_test.cpp LIBRARIES test_support)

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

# Lets Open MPI run in a container, with more ranks than cores, through shared memory alone.
set(environment OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMP_NUM_THREADS=1
    OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
    OMPI_MCA_pml=ob1 OMPI_MCA_btl=^tcp,openib,ofi OMPI_MCA_btl_vader_single_copy_mechanism=none)
set_tests_properties(Ranks.Two Ranks.Four Ranks.LostRankEndsTheJob
                     PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 300)
set_tests_properties(Ranks.TwoOnADevice PROPERTIES TIMEOUT 300
                     ENVIRONMENT "${environment};ACCRUE_TEST_DEVICE=sim:2;ACCRUE_TEST_STREAM=side")

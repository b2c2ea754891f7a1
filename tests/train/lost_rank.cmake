# A job that loses a rank ends with an error: cmake "-DLAUNCH=<mpirun;...;program>" -P lost_rank.cmake
function(expect manner pattern)
  execute_process(COMMAND ${LAUNCH} ${manner} TIMEOUT 60 RESULT_VARIABLE result
                  OUTPUT_VARIABLE output ERROR_VARIABLE output)
  # Open MPI's own launcher sometimes crashes while it ends a job.
  if(result MATCHES "^0$|timeout" OR NOT output MATCHES "${pattern}")
    message(SEND_ERROR "A rank that ${manner} gave \"${result}\" and\n${output}")
  endif()
endfunction()

expect(killed "[Kk]illed")
expect(throws "rank 1 has (failed|left)")
expect(returns "rank 1 has left the group")

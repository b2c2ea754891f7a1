# Runs a program under ACCRUE_SIM: cmake -DPROGRAM=<unchanged_program> -P environment.cmake
function(expect setting arguments status pattern)
  set(ENV{ACCRUE_SIM} "${setting}")
  execute_process(COMMAND ${PROGRAM} ${arguments} RESULT_VARIABLE result OUTPUT_VARIABLE output
                  ERROR_VARIABLE errors)
  if(NOT result EQUAL status OR NOT "${output}${errors}" MATCHES "${pattern}")
    message(SEND_ERROR "ACCRUE_SIM=${setting} with ${arguments}: expected status ${status} and "
                       "\"${pattern}\", got ${result} and\n${output}${errors}")
  endif()
endfunction()

expect(1 "sim:3;right" 0 "sum 4.*0 races among 3 operations")
expect(1 "sim:3;racy" 66 "sum .*read after write.*in main.*wait_stream.*1 race among")
expect(devices=2,seed=7,peer_access=0 "cuda:1;racy" 66 "sum reads on cuda:1 stream 1")
expect(devices=2 "cuda:2;right" 1 "Invalid device id 2")
expect(1 "sim:0;racy;machine" 66 "1 race among")
expect(0 "sim:0;racy;machine" 0 "^sum [^\n]*\n$")
expect(1 "cpu;racy" 0 "checked nothing")
expect(devices=two "sim:0;right" 1 "ACCRUE_SIM: cannot read \"devices=two\"")

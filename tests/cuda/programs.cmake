# Whole programs, with and without the stand-in. CMakeLists.txt gives their paths.
cmake_minimum_required(VERSION 3.22)

# expect(<status> <pattern> <VARIABLE=value>... <command>...) leaves what was printed in `output`.
function(expect status pattern)
  execute_process(COMMAND "${CMAKE_COMMAND}" -E env ${ARGN} RESULT_VARIABLE result
                  OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(NOT result EQUAL status OR NOT output MATCHES "${pattern}")
    message(SEND_ERROR "${ARGN}: expected status ${status} and \"${pattern}\", got ${result} and\n"
                       "${output}")
  endif()
  set(output "${output}" PARENT_SCOPE)
endfunction()

set(standin "LD_LIBRARY_PATH=${STANDIN}")

# The real runtime, with no driver or with its cards hidden.
expect(0 "No CUDA devices. CUDA says: " CUDA_VISIBLE_DEVICES= "${CLI}" devices)
expect(0 "could not be loaded: /no/such.so" ACCRUE_CUDA_LIBRARY=/no/such.so "${CLI}" devices)
expect(2 "Invalid device id 1: there are 0 cuda" CUDA_VISIBLE_DEVICES= "${TRAIN}" --device cuda:1)
expect(2 "subcommand is required" "${CLI}")

expect(0 "libc\\.so" LD_DEBUG=files "${QUICKSTART}")
if(output MATCHES "file=[^ ]*lib(accrue_cuda|cuda|cublas)")
  message(SEND_ERROR "A program that uses only the CPU loaded ${CMAKE_MATCH_0}")
endif()

expect(0 "cuda:3  Stand-in[^\n]*8\\.0 GiB.*cuda:1 +yes +- +yes +yes" ${standin} "${CLI}" devices)
expect(0 "" ${standin} STANDIN_DEVICES=2 STANDIN_PEER_ACCESS=0 STANDIN_MEMORY=4096
       STANDIN_CAPABILITY=6.1,12.1 "${CLI}" devices --json)
string(JSON minor GET "${output}" cuda 0 capability 1)
string(JSON memory GET "${output}" cuda 1 memory_bytes)
string(JSON peer GET "${output}" cuda 0 can_access_peer 1)
string(JSON refusal TYPE "${output}" cuda 1 refusal)
if(NOT "${minor} ${memory} ${peer} ${refusal}" STREQUAL "1 4096 OFF NULL")
  message(SEND_ERROR "accrue devices --json printed\n${output}")
endif()

expect(0 "cuda:0" ${standin} STANDIN_DECODE_ALL=1 "${CLI}" devices)

# Only the device in use counts.
set(old_first ${standin} STANDIN_DEVICES=3 STANDIN_CAPABILITY=6.1,12.1,7.0)
expect(77 "Skipped.*cuda:0, Stand-in.*6\\.1.*7\\.0 or later" ${old_first} "${TRAIN}" --device cuda:0)
expect(77 "Skipped.*6\\.1" ${old_first} "${TWO_DEVICES}" cuda)
if(LOWEST GREATER 70)
  expect(77 "Skipped.*7\\.0.*-DACCRUE_CUDA_ARCHITECTURES=70" ${old_first} "${TRAIN}" --device cuda:2)
endif()

# A card that has only PTX needs a driver that can compile it.
expect(77 "Skipped.*only PTX.*up to 11\\.8.*Update the driver" ${standin} STANDIN_DRIVER=11080
       STANDIN_CAPABILITY=99.0 "${TRAIN}" --device cuda:0)

# The stand-in stops at any CUDA call after main.
expect(0 "peer: [^\n]*exiting.\nones: [^\n]*the program is exiting" ${standin} "${STATIC_TENSOR}")

set(under_standin "LD_LIBRARY_PATH=${standin_dir}")

# Both programs link NVIDIA's libraries, as the back end does.
add_executable(planted_bugs planted.cu)
add_executable(cuda_conformance capture_test.cpp cublas_test.cpp instructions_test.cu
               rules_test.cpp)
foreach(program IN ITEMS planted_bugs cuda_conformance)
  accrue_configure_cuda_target(${program})
  target_link_libraries(${program} PRIVATE CUDA::cudart CUDA::cublas)
  add_dependencies(${program} standin_cudart standin_cublas)
endforeach()
target_link_libraries(cuda_conformance PRIVATE test_main)
target_compile_options(cuda_conformance PRIVATE
                       "$<IF:$<COMPILE_LANGUAGE:CUDA>,--fmad=false;-Xcompiler=-O0,-O0>")

foreach(peer_access IN ITEMS 0 1)
  set(test Standin.Conformance.PeerAccess${peer_access})
  add_test(NAME ${test} COMMAND cuda_conformance --gtest_brief=1)
  set_tests_properties(${test} PROPERTIES LABELS standin TIMEOUT 120 FAIL_REGULAR_EXPRESSION SKIPPED
                       ENVIRONMENT "${under_standin};STANDIN_PEER_ACCESS=${peer_access}")
endforeach()

if(TARGET standin_nccl)
  add_executable(nccl_rules nccl_test.cpp)
  accrue_configure_cuda_target(nccl_rules)
  target_link_libraries(nccl_rules PRIVATE CUDA::cudart NCCL::nccl test_main)
  target_compile_options(nccl_rules PRIVATE -O0)
  add_test(NAME Standin.Nccl COMMAND nccl_rules --gtest_brief=1)
  set_tests_properties(Standin.Nccl PROPERTIES LABELS standin TIMEOUT 120
                       FAIL_REGULAR_EXPRESSION SKIPPED ENVIRONMENT "${under_standin}")
endif()

# The test passes only if the program prints a match for `report`.
function(standin_expect name report)
  add_test(NAME Standin.Planted.${name} COMMAND planted_bugs ${name})
  set_tests_properties(Standin.Planted.${name} PROPERTIES LABELS standin TIMEOUT 60
                       ENVIRONMENT "${under_standin};${ARGN}" PASS_REGULAR_EXPRESSION "${report}")
endfunction()

set(stops "^CUDA stand-in:")
standin_expect(Control "^the result is right\n$")
standin_expect(MissingWait "${stops} race: .* write by fill.* read .* in copy_vectors")
standin_expect(EventRecordedTooEarly "${stops} race: .* write by fill.* read .* in copy_vectors")
standin_expect(EventNeverRecorded "${stops} .*never recorded.* in cudaStreamWaitEvent")
standin_expect(ReuseWhileRead "${stops} race: .* read by copy_vectors.* write .* in fill")
standin_expect(PageableCopyOvertaken "${stops} race: .* write by cudaMemcpy .* in copy_vectors")
standin_expect(PinnedSourceOverwritten "${stops} the host overwrote 256 pinned bytes")
standin_expect(PinnedResultReadEarly "^read -?nan")
standin_expect(OverrunByOne "${stops} out of bounds: write of 4 bytes at offset 256 .* in fill")
standin_expect(SharedOverrun "${stops} out of bounds: byte 256 of shared memory, in reverse")
standin_expect(UseAfterFree "${stops} out of bounds: .* neither device memory nor pinned, in fill")
standin_expect(MisalignedLoad "${stops} misaligned load of 16 bytes .* in copy_vectors")
standin_expect(HostReadsDeviceMemory "${stops} host access to the memory of device 0")
standin_expect(MemoryOfAnotherDevice "${stops} wrong device: .* without peer access, in fill"
               STANDIN_PEER_ACCESS=1)
standin_expect(StreamOfAnotherDevice "^refused with cudaErrorInvalidResourceHandle")
standin_expect(CublasHandleOfAnotherDevice "${stops} wrong device: a cuBLAS handle of device 1")
standin_expect(CublasMissingWait "${stops} race: .* write by fill.* in cublasGemm")
standin_expect(MissingBarrier "${stops} missing barrier: .* in reverse")
standin_expect(MissingBarrierInOneWarp "${stops} missing barrier: .* in reverse")
standin_expect(DeviceTooOld "^refused with cudaErrorNoKernelImageForDevice" STANDIN_CAPABILITY=6.1)
standin_expect(CallAfterMain "${stops} a CUDA call after the end of main, in cudaFree")
standin_expect(UnknownInstruction "${stops} unknown instruction `pmevent`, in unknown_instruction")
standin_expect(UnknownModifier "${stops} unknown instruction `add.sat.s32`, in unknown_modifier")

add_test(NAME Standin.CoverageListsIdleKernels
         COMMAND "${CMAKE_COMMAND}" "-DPROGRAM=$<TARGET_FILE:planted_bugs>"
                 "-DFOLDER=${CMAKE_CURRENT_BINARY_DIR}/coverage"
                 -P "${CMAKE_CURRENT_SOURCE_DIR}/coverage_test.cmake")
set_tests_properties(Standin.CoverageListsIdleKernels PROPERTIES LABELS standin
                     ENVIRONMENT "${under_standin}" PASS_REGULAR_EXPRESSION
                     "3 kernels ran, and these 2 did not:[ \n]+unknown_instruction")

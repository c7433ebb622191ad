# It needs only headers of the engine, so preloading it brings no protobuf into a process.
c2l_sources(sources simulator)
add_library(simulated_gpu SHARED ${sources})
target_compile_options(simulated_gpu PRIVATE -O2)
target_include_directories(simulated_gpu PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(simulated_gpu PRIVATE CUDA::toolkit CUDA::cudnn openblas::hidden)

add_library(cuda_test_support STATIC on_gpu.cc)
target_link_libraries(cuda_test_support PUBLIC test_support GTest::gmock_main)
set_target_properties(cuda_test_support PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)

# These compare a GPU with the CPU. They skip themselves where there is none, and then run again on the simulator.
c2l_sources(sources gpu)
add_executable(gpu_test ${sources})
target_link_libraries(gpu_test PRIVATE cuda_test_support CUDA::cudart)
c2l_build_devices_with(gpu_test)
gtest_discover_tests(gpu_test DISCOVERY_MODE PRE_TEST)
add_test(NAME gpu_test.on_the_simulator COMMAND gpu_test)
set_tests_properties(gpu_test.on_the_simulator PROPERTIES ENVIRONMENT "LD_PRELOAD=$<TARGET_FILE:simulated_gpu>"
                                                          FAIL_REGULAR_EXPRESSION "SKIPPED")

# These look inside the simulator, or make it fail. It must come before NVIDIA's libraries.
c2l_sources(sources host)
add_executable(cuda_host_test ${sources})
target_link_libraries(cuda_host_test PRIVATE simulated_gpu cuda_test_support caffe2_lite_cuda)
gtest_discover_tests(cuda_host_test DISCOVERY_MODE PRE_TEST)

find_package(GTest REQUIRED)
include(GoogleTest)
find_library(ONNX_LIBRARY onnx REQUIRED) # For its text parser.

# Coverage is wanted of the engine alone.
if(C2L_HAS_LIBFUZZER)
  add_compile_options(-fno-sanitize=fuzzer-no-link)
endif()
add_subdirectory(fuzz)

# Test code is large and quick to run, so it is compiled for build time.
add_compile_options(-O0)

c2l_sources(support_sources support)
add_library(test_support STATIC ${support_sources})
target_compile_definitions(test_support PUBLIC C2L_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
target_link_libraries(test_support PUBLIC caffe2_lite_engine GTest::gmock "${ONNX_LIBRARY}" onnx::proto hwy::hwy glog::glog
                                          PkgConfig::libzip)
if(C2L_PRECOMPILE_HEADERS)
  target_precompile_headers(test_support PUBLIC <gmock/gmock.h>)
endif()

# What scripts/sanitize runs.
add_custom_target(unit_tests)

# One program for each source folder.
foreach(folder IN LISTS engine_folders)
  c2l_sources(sources ${folder})
  list(FILTER sources EXCLUDE REGEX "/predictor/(allocation|c_api)/|/operators/cuda/")
  add_executable(${folder}_test environment.cc ${sources})
  target_link_libraries(${folder}_test PRIVATE test_support GTest::gmock_main)
  add_dependencies(unit_tests ${folder}_test)
  if(C2L_HAS_SANITIZER)
    # An instrumented program is slow to start, so its tests run in a few shards and not one by one.
    foreach(shard RANGE 3)
      add_test(NAME ${folder}_test.${shard} COMMAND ${folder}_test --gtest_brief=1)
      set_tests_properties(${folder}_test.${shard} PROPERTIES ENVIRONMENT "GTEST_TOTAL_SHARDS=4;GTEST_SHARD_INDEX=${shard}")
    endforeach()
  else()
    gtest_discover_tests(${folder}_test DISCOVERY_MODE PRE_TEST)
  endif()
endforeach()

# The C interface is in the public library alone.
c2l_sources(sources predictor/c_api)
add_executable(c_api_test environment.cc ${sources})
target_link_libraries(c_api_test PRIVATE test_support caffe2_lite GTest::gmock_main)
set_target_properties(c_api_test PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
add_dependencies(unit_tests c_api_test)
add_test(NAME c_api_test COMMAND c_api_test --gtest_brief=1)

# It replaces malloc, as a sanitizer does.
if(NOT C2L_HAS_SANITIZER)
  c2l_sources(sources predictor/allocation)
  add_executable(allocation_test ${sources})
  target_link_libraries(allocation_test PRIVATE test_support $<LINK_ONLY:caffe2_lite> GTest::gmock_main)
  set_target_properties(allocation_test PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
  gtest_discover_tests(allocation_test DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
endif()

if(C2L_HAS_CUDA)
  add_subdirectory(operators/cuda)
endif()

# The core links without the layers above it: they reach it only through what they register.
add_library(core_alone MODULE "$<FILTER:$<TARGET_OBJECTS:caffe2_lite_engine>,INCLUDE,\\.dir/(\\./)?caffe2_lite/>"
                              "$<FILTER:$<TARGET_OBJECTS:caffe2_lite_api>,INCLUDE,\\.dir/(\\./)?caffe2_lite/>")
set_target_properties(core_alone PROPERTIES LINKER_LANGUAGE CXX)
target_link_options(core_alone PRIVATE ${C2L_NO_UNDEFINED} "$<TARGET_PROPERTY:caffe2_lite_engine,LINK_OPTIONS>")
target_link_libraries(core_alone PRIVATE caffe2_lite_proto glog::glog hwy::hwy PkgConfig::libzip PkgConfig::utf8proc ZLIB::ZLIB)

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

# One program for each source folder.
foreach(folder IN LISTS engine_folders)
  c2l_sources(sources ${folder})
  list(FILTER sources EXCLUDE REGEX "/predictor/allocation/|/operators/cuda/")
  add_executable(${folder}_test ${sources})
  target_link_libraries(${folder}_test PRIVATE test_support GTest::gmock_main)
  gtest_discover_tests(${folder}_test DISCOVERY_MODE PRE_TEST)
endforeach()

# It replaces malloc, as a sanitizer does.
if(NOT CMAKE_CXX_FLAGS_RELEASE MATCHES "-fsanitize")
  c2l_sources(sources predictor/allocation)
  add_executable(allocation_test ${sources})
  target_link_libraries(allocation_test PRIVATE test_support GTest::gmock_main)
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
target_link_libraries(core_alone PRIVATE caffe2_lite_proto glog::glog PkgConfig::libzip PkgConfig::utf8proc ZLIB::ZLIB)

cmake_minimum_required(VERSION 3.25)
project(caffe2_lite VERSION 0.1.0 DESCRIPTION "An ONNX inference engine in the style of Caffe2" LANGUAGES C CXX)

option(C2L_BUILD_TESTS "Build the tests, examples and kernel benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(C2L_BUILD_PYTHON "Build the Python package, for the interpreter Python_EXECUTABLE" OFF)
option(C2L_BUILD_CUDA "Build the CUDA device, if the CUDA Toolkit and cuDNN are found" ON)
option(C2L_WARNINGS_AS_ERRORS "Fail on compiler warnings" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_COMPILE_WARNING_AS_ERROR ${C2L_WARNINGS_AS_ERRORS})
# Kernels that only move data treat floats as integers of the same width.
add_compile_options(-Wall -Wextra -fno-strict-aliasing -fno-math-errno -fno-semantic-interposition)

include(cmake/dependencies.cmake)
include(cmake/sanitizers.cmake)

# The C++ sources under the given folders. Adding a file needs no change to the build.
function(c2l_sources variable)
  list(TRANSFORM ARGN APPEND "/*.cc" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

set(generated "${PROJECT_BINARY_DIR}/generated")
foreach(schema net workspace)
  set(stem "${generated}/caffe2_lite/${schema}.pb")
  add_custom_command(
    OUTPUT "${stem}.h" "${stem}.cc"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${generated}"
    COMMAND protobuf::protoc "--proto_path=caffe2_lite=${PROJECT_SOURCE_DIR}/proto" "--cpp_out=${generated}"
            caffe2_lite/${schema}.proto
    DEPENDS proto/${schema}.proto
    VERBATIM)
  list(APPEND generated_sources "${stem}.cc")
  list(APPEND generated_headers "${stem}.h")
endforeach()

c2l_sources(library_sources caffe2_lite translation operators onnx_import onnx_export predictor)
list(FILTER library_sources EXCLUDE REGEX "/predictor/(cli|python)/|/operators/cuda/")
add_library(caffe2_lite SHARED ${library_sources} ${generated_sources})
add_library(caffe2_lite::caffe2_lite ALIAS caffe2_lite)
target_compile_features(caffe2_lite PUBLIC cxx_std_20)
target_include_directories(caffe2_lite PUBLIC "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/predictor/include")
target_include_directories(caffe2_lite SYSTEM PUBLIC "${generated}")
target_compile_definitions(caffe2_lite PRIVATE C2L_VERSION="${PROJECT_VERSION}")
target_link_options(caffe2_lite PRIVATE ${C2L_NO_UNDEFINED} LINKER:-Bsymbolic-functions)
target_link_libraries(
  caffe2_lite
  PUBLIC protobuf::libprotobuf
  PRIVATE onnx::proto hwy::hwy PkgConfig::OpenBLAS Eigen3::Eigen glog::glog PkgConfig::libzip ZLIB::ZLIB
          nlohmann_json::nlohmann_json PkgConfig::re2 PkgConfig::utf8proc Threads::Threads ${CMAKE_DL_LIBS})

include(cmake/cuda.cmake)
if(C2L_HAS_CUDA)
  add_subdirectory(operators/cuda)
endif()

c2l_sources(cli_sources predictor/cli)
add_executable(c2l ${cli_sources})
target_compile_definitions(c2l PRIVATE C2L_VERSION="${PROJECT_VERSION}")
target_link_libraries(c2l PRIVATE caffe2_lite gflags glog::glog nlohmann_json::nlohmann_json PkgConfig::libcrypto
                                  PkgConfig::libedit)
c2l_build_devices_with(c2l)

include(cmake/plugins.cmake)
add_subdirectory(plugins)

if(C2L_BUILD_PYTHON)
  add_subdirectory(predictor/python)
endif()

if(C2L_BUILD_TESTS)
  enable_testing()
  add_subdirectory(benchmarks)
  add_subdirectory(examples)
  add_subdirectory(tests)
  include(cmake/tidy.cmake)
endif()

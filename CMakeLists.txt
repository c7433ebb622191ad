cmake_minimum_required(VERSION 3.25)
project(caffe2_lite VERSION 0.1.0 DESCRIPTION "An ONNX inference engine in the style of Caffe2" LANGUAGES C CXX)

option(C2L_BUILD_CLI "Build the c2l command" ${PROJECT_IS_TOP_LEVEL})
option(C2L_BUILD_PLUGINS "Build the plug-ins that come with the engine" ${PROJECT_IS_TOP_LEVEL})
option(C2L_BUILD_TESTS "Build the tests, examples and kernel benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(C2L_BUILD_PYTHON "Build the Python package, for the interpreter Python_EXECUTABLE" OFF)
option(C2L_BUILD_CUDA "Build the CUDA device, if the CUDA Toolkit and cuDNN are found" ON)
option(C2L_REQUIRE_CUDA "Fail if the CUDA device cannot be built" OFF)
option(C2L_WARNINGS_AS_ERRORS "Fail on compiler warnings" OFF)
option(C2L_PRECOMPILE_HEADERS "Precompile the standard headers, which is faster but hides a missing include" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_COMPILE_WARNING_AS_ERROR ${C2L_WARNINGS_AS_ERRORS})
# The kernels are tuned and tested at -O2. A build that names no type gets that too.
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
add_compile_options("$<$<CONFIG:>:-O2;-DNDEBUG>")
# Kernels that only move data treat floats as integers of the same width.
add_compile_options(-Wall -Wextra -fno-strict-aliasing -fno-math-errno -fno-semantic-interposition)

# The C++ sources under the given folders. Adding a file needs no change to the build.
function(c2l_sources variable)
  list(TRANSFORM ARGN APPEND "/*.cc" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# The folders at the top that hold C++, and those of them that make the engine.
file(STRINGS scripts/layers.txt source_folders REGEX "^[a-z]")
list(TRANSFORM source_folders REPLACE "[/:].*" "")
list(REMOVE_DUPLICATES source_folders)
set(engine_folders ${source_folders})
list(REMOVE_ITEM engine_folders examples scripts tests)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS scripts/layers.txt)

include(scripts/cmake/sanitizers.cmake)
include(scripts/cmake/packaging/notices.cmake)
include(scripts/cmake/dependencies.cmake)
include(scripts/cmake/libraries.cmake)

include(scripts/cmake/cuda.cmake)
if(C2L_HAS_CUDA)
  add_subdirectory(operators/cuda)
endif()

if(C2L_BUILD_CLI OR C2L_BUILD_TESTS)
  add_subdirectory(predictor/server)
endif()

if(C2L_BUILD_CLI)
  add_subdirectory(predictor/cli)
endif()

if(C2L_BUILD_PLUGINS)
  add_subdirectory(operators/plugins)
endif()

if(C2L_BUILD_PYTHON)
  add_subdirectory(predictor/python)
endif()

c2l_collect_notices()
if(SKBUILD)
  include(scripts/cmake/packaging/wheel.cmake)
else()
  include(scripts/cmake/packaging/install.cmake)
  if(PROJECT_IS_TOP_LEVEL)
    include(scripts/cmake/packaging/deb.cmake)
  endif()
endif()

if(C2L_BUILD_TESTS)
  enable_testing()
  add_subdirectory(scripts/benchmarks)
  add_subdirectory(examples)
  add_subdirectory(tests)
  include(scripts/cmake/tidy.cmake)
endif()

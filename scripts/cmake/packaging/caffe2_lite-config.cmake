# find_package(caffe2_lite) gives the target caffe2_lite::caffe2_lite.
include(CMakeFindDependencyMacro)
find_package(Protobuf CONFIG QUIET) # Only its own package file knows that a recent protobuf needs Abseil.
if(NOT Protobuf_FOUND)
  find_dependency(Protobuf MODULE)
endif()
include("${CMAKE_CURRENT_LIST_DIR}/caffe2_lite-targets.cmake")

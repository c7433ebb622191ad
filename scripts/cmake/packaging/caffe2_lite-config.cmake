# find_package(caffe2_lite) gives the target caffe2_lite::caffe2_lite.
include(CMakeFindDependencyMacro)
find_dependency(Protobuf)
include("${CMAKE_CURRENT_LIST_DIR}/caffe2_lite-targets.cmake")

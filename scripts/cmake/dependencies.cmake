# The libraries that the engine is built on. scripts/requirements/debian.txt has Debian's names for them.
# Each has a c2l_bundles, which puts its notice into the packages.
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
# From version 22 on protobuf needs Abseil, which only its own package file knows. Debian 12's has no such file.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
c2l_bundles(core libprotobuf google/protobuf/message.h OF protobuf::libprotobuf)
find_package(hwy REQUIRED)
c2l_bundles(core libhwy hwy/highway.h OF hwy::hwy)
# Kernels are compiled for AVX-512, AVX2, NEON and plain C++. Their register tiles need vectors of a fixed size.
set_property(
  TARGET hwy::hwy
  APPEND
  PROPERTY INTERFACE_COMPILE_DEFINITIONS
           "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV${C2L_IDLE_TARGETS})")
find_package(Eigen3 REQUIRED NO_MODULE)
c2l_bundles(core eigen Eigen/Core OF Eigen3::Eigen)
find_package(glog REQUIRED)
c2l_bundles(core libglog glog/logging.h OF glog::glog)
c2l_bundles(core libgflags gflags/gflags.h OF glog::glog) # glog includes it.
find_package(nlohmann_json REQUIRED)
c2l_bundles(core nlohmann-json nlohmann/json.hpp OF nlohmann_json::nlohmann_json)
find_package(ZLIB REQUIRED)
c2l_bundles(core libz zlib.h OF ZLIB::ZLIB)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
c2l_bundles(core libzip zip.h OF PkgConfig::libzip)
pkg_check_modules(re2 REQUIRED IMPORTED_TARGET re2)
c2l_bundles(core libre2 re2/re2.h OF PkgConfig::re2)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
c2l_bundles(core libutf8proc utf8proc.h OF PkgConfig::utf8proc)

# OpenBLAS must start no threads, so Debian's serial build is preferred to whichever one is the system's default. That
# build is safe only behind our lock, so it is linked statically and hidden: a program that uses us keeps its own BLAS.
set(ENV{PKG_CONFIG_PATH}
    "${CMAKE_SYSROOT}/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/openblas-serial/pkgconfig:$ENV{PKG_CONFIG_PATH}")
pkg_check_modules(OpenBLAS REQUIRED openblas)
find_library(OPENBLAS_ARCHIVE libopenblas.a HINTS ${OpenBLAS_LIBRARY_DIRS} REQUIRED)
cmake_path(GET OPENBLAS_ARCHIVE FILENAME openblas_name)
add_library(openblas::hidden STATIC IMPORTED)
set_target_properties(
  openblas::hidden
  PROPERTIES IMPORTED_LOCATION "${OPENBLAS_ARCHIVE}"
             INTERFACE_INCLUDE_DIRECTORIES "${OpenBLAS_INCLUDE_DIRS}"
             INTERFACE_LINK_OPTIONS "LINKER:--exclude-libs,${openblas_name}")
c2l_bundles(core openblas cblas.h OF openblas::hidden)

# ONNX's own package file insists on its ONNXIFI libraries, which we do not use. The engine needs only the messages,
# from a build for the same protobuf.
find_path(ONNX_INCLUDE_DIR onnx/onnx_pb.h REQUIRED)
find_library(ONNX_PROTO_LIBRARY onnx_proto REQUIRED)
add_library(onnx::proto UNKNOWN IMPORTED)
set_target_properties(
  onnx::proto
  PROPERTIES IMPORTED_LOCATION "${ONNX_PROTO_LIBRARY}"
             INTERFACE_INCLUDE_DIRECTORIES "${ONNX_INCLUDE_DIR}"
             INTERFACE_COMPILE_DEFINITIONS "ONNX_NAMESPACE=onnx;ONNX_ML=1"
             INTERFACE_LINK_LIBRARIES protobuf::libprotobuf)
c2l_bundles(core libonnx_proto onnx/onnx_pb.h OF onnx::proto)

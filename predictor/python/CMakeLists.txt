# The target "python" puts the package in python/ under the build folder, ready for PYTHONPATH.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT
  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)
c2l_bundles(python python Python.h OF Python::Module TEXTS "${Python_STDLIB}/LICENSE.txt")
c2l_bundles(python numpy numpy/ndarrayobject.h OF Python::NumPy
            TEXTS "${Python_NumPy_INCLUDE_DIRS}/../../../numpy-*.dist-info/**/LICENSE.txt")
c2l_bundles(python nanobind "${NB_DIR}/include/nanobind/nanobind.h" TEXTS "${NB_DIR}/../nanobind-*.dist-info/**/LICENSE")
c2l_bundles(python robin-map "${NB_DIR}/ext/robin_map/include/tsl/robin_map.h" IN_COMMENT) # nanobind embeds it.

set(package "${PROJECT_BINARY_DIR}/python/caffe2_lite")

c2l_sources(sources .)
nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_compile_definitions(_native PRIVATE C2L_VERSION="${PROJECT_VERSION}")
target_link_libraries(_native PRIVATE caffe2_lite_engine Python::NumPy)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")

set(messages "${package}/net_pb2.py" "${package}/net_pb2.pyi")
add_custom_command(
  OUTPUT ${messages}
  COMMAND protobuf::protoc "--proto_path=caffe2_lite=${PROJECT_SOURCE_DIR}/proto" "--python_out=${package}/.."
          "--pyi_out=${package}/.." caffe2_lite/net.proto
  DEPENDS "${PROJECT_SOURCE_DIR}/proto/net.proto"
  VERBATIM)
add_custom_target(python ALL DEPENDS _native ${messages})
c2l_build_devices_with(python)

# Links, so that an edit needs no build.
file(GLOB_RECURSE files RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS *.py *.pyi *.typed)
foreach(file IN LISTS files)
  cmake_path(GET file PARENT_PATH folder)
  file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/python/${folder}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/${file}" "${PROJECT_BINARY_DIR}/python/${file}" SYMBOLIC)
endforeach()

# The target "python" puts the package in python/ under the build folder, ready for PYTHONPATH.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT
  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package "${PROJECT_BINARY_DIR}/python/caffe2_lite")

c2l_sources(sources .)
nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_compile_definitions(_native PRIVATE C2L_VERSION="${PROJECT_VERSION}")
target_link_libraries(_native PRIVATE caffe2_lite Python::NumPy)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}" INSTALL_RPATH "$ORIGIN")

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
file(MAKE_DIRECTORY "${package}")
file(GLOB files CONFIGURE_DEPENDS caffe2_lite/*.py caffe2_lite/*.pyi caffe2_lite/py.typed)
foreach(file IN LISTS files)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK "${file}" "${package}/${name}" SYMBOLIC)
endforeach()

if(SKBUILD)
  # The library gets a private copy in the wheel.
  set_target_properties(caffe2_lite PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS _native caffe2_lite LIBRARY DESTINATION caffe2_lite COMPONENT python)
  if(C2L_HAS_CUDA)
    set_target_properties(caffe2_lite_cuda PROPERTIES INSTALL_RPATH "$ORIGIN" INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS caffe2_lite_cuda LIBRARY DESTINATION caffe2_lite COMPONENT python)
  endif()
  install(FILES ${files} ${messages} DESTINATION caffe2_lite COMPONENT python)
endif()

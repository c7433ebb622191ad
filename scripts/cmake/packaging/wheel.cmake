# What goes into a wheel. scripts/wheel_backend.py then adds the libraries that these need.
set(binaries _native c2l caffe2_lite_engine caffe2_lite_proto)
if(C2L_HAS_CUDA)
  list(APPEND binaries caffe2_lite_cuda)
endif()
set_target_properties(${binaries} PROPERTIES INSTALL_RPATH "$ORIGIN" INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS ${binaries} RUNTIME DESTINATION caffe2_lite LIBRARY DESTINATION caffe2_lite NAMELINK_SKIP)
install(FILES "${PROJECT_BINARY_DIR}/python/caffe2_lite/net_pb2.py" "${PROJECT_BINARY_DIR}/python/caffe2_lite/net_pb2.pyi"
        DESTINATION caffe2_lite)
foreach(part core python cuda)
  c2l_install_notices(${part} "${SKBUILD_METADATA_DIR}/licenses")
endforeach()

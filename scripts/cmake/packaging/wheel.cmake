# What goes into a wheel, all of it in the package's folder. scripts/wheel_backend.py then adds the libraries that these need.
set(binaries _native c2l caffe2_lite_engine caffe2_lite_proto)
if(C2L_HAS_CUDA)
  list(APPEND binaries caffe2_lite_cuda)
endif()
set_target_properties(${binaries} PROPERTIES INSTALL_RPATH "$ORIGIN" INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS ${binaries} RUNTIME DESTINATION caffe2_lite LIBRARY DESTINATION caffe2_lite NAMELINK_SKIP)
install(FILES "${PROJECT_BINARY_DIR}/python/caffe2_lite/net_pb2.py" "${PROJECT_BINARY_DIR}/python/caffe2_lite/net_pb2.pyi"
        DESTINATION caffe2_lite)
install(FILES "${openblas_licence}" DESTINATION caffe2_lite RENAME copyright.openblas OPTIONAL)

# The server, for c2l and for its tests. No library that users link depends on it.
find_package(Boost 1.74 CONFIG REQUIRED)
c2l_bundles(core boost boost/beast.hpp OF Boost::headers)
find_package(simdjson REQUIRED)
c2l_bundles(core libsimdjson simdjson.h OF simdjson::simdjson)

c2l_generate_messages(triton_config)
add_custom_target(server_messages DEPENDS "${generated}/caffe2_lite/triton_config.pb.h")
c2l_sources(sources .)
add_library(caffe2_lite_server STATIC ${sources} "${generated}/caffe2_lite/triton_config.pb.cc")
add_dependencies(caffe2_lite_server server_messages)
target_compile_definitions(caffe2_lite_server PRIVATE C2L_VERSION="${PROJECT_VERSION}")
target_link_libraries(
  caffe2_lite_server
  PUBLIC caffe2_lite_engine
  PRIVATE Boost::headers simdjson::simdjson nlohmann_json::nlohmann_json ZLIB::ZLIB Threads::Threads)

# The three shared libraries. docs/architecture.md says why there are three.
set(abi_version "${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}")

function(c2l_export_only target script)
  set(script "${PROJECT_SOURCE_DIR}/scripts/cmake/packaging/${script}")
  target_link_options(${target} PRIVATE ${C2L_NO_UNDEFINED} "LINKER:--version-script=${script}")
  set_target_properties(${target} PROPERTIES LINK_DEPENDS "${script}")
endfunction()

set(generated "${PROJECT_BINARY_DIR}/generated")
# Makes SCHEMA.pb.h and SCHEMA.pb.cc for the targets of the caller's folder.
function(c2l_generate_messages schema)
  set(stem "${generated}/caffe2_lite/${schema}.pb")
  add_custom_command(
    OUTPUT "${stem}.h" "${stem}.cc"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${generated}"
    COMMAND protobuf::protoc "--proto_path=caffe2_lite=${PROJECT_SOURCE_DIR}/proto" "--cpp_out=${generated}"
            caffe2_lite/${schema}.proto
    DEPENDS "${PROJECT_SOURCE_DIR}/proto/${schema}.proto"
    VERBATIM)
endfunction()

foreach(schema net workspace)
  c2l_generate_messages(${schema})
  list(APPEND generated_headers "${generated}/caffe2_lite/${schema}.pb.h")
endforeach()

# The messages of <caffe2_lite/net.pb.h>.
add_library(caffe2_lite_proto SHARED "${generated}/caffe2_lite/net.pb.cc")
target_include_directories(caffe2_lite_proto SYSTEM PUBLIC "$<BUILD_INTERFACE:${generated}>")
target_link_libraries(caffe2_lite_proto PUBLIC protobuf::libprotobuf)
set_target_properties(caffe2_lite_proto PROPERTIES SOVERSION ${abi_version})
c2l_export_only(caffe2_lite_proto proto.map)

# What the project's own code is compiled with.
add_library(caffe2_lite_internals INTERFACE)
target_include_directories(caffe2_lite_internals INTERFACE "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/predictor/include")
target_link_libraries(caffe2_lite_internals INTERFACE caffe2_lite_proto)
if(C2L_PRECOMPILE_HEADERS)
  # clang-tidy runs without them, and so still finds a missing include.
  target_precompile_headers(
    caffe2_lite_internals INTERFACE
    <algorithm> <array> <atomic> <bit> <charconv> <chrono> <cmath> <concepts> <cstddef> <cstdint> <cstring> <deque>
    <filesystem> <functional> <limits> <list> <map> <memory> <mutex> <numeric> <optional> <set> <span> <sstream>
    <stdexcept> <string> <string_view> <thread> <unordered_map> <unordered_set> <utility> <variant> <vector>)
endif()

# The definitions of what the public headers declare. Both libraries below have them, so they must keep no state.
file(GLOB api_sources CONFIGURE_DEPENDS caffe2_lite/*.cc predictor/*.cc)
add_library(caffe2_lite_api OBJECT ${api_sources})
target_link_libraries(caffe2_lite_api PRIVATE caffe2_lite_internals onnx::proto)
set_target_properties(caffe2_lite_api PROPERTIES VISIBILITY_INLINES_HIDDEN ON)

# <caffe2_lite/c_api.h>, which is built on the C++ API. Only the public library has it.
c2l_sources(c_api_sources predictor/c_api)
add_library(caffe2_lite_c_api OBJECT ${c_api_sources})
target_link_libraries(caffe2_lite_c_api PRIVATE caffe2_lite_internals)
target_compile_definitions(caffe2_lite_c_api PRIVATE C2L_VERSION="${PROJECT_VERSION}")
set_target_properties(caffe2_lite_c_api PROPERTIES VISIBILITY_INLINES_HIDDEN ON)

# Everything, for c2l, the Python package, the CUDA device and the tests. It has no stable interface.
c2l_sources(engine_sources ${engine_folders})
list(FILTER engine_sources EXCLUDE REGEX "/predictor/(cli|python|server)/|/operators/(cuda|plugins)/")
list(REMOVE_ITEM engine_sources ${api_sources} ${c_api_sources})
add_library(caffe2_lite_engine SHARED ${engine_sources} "${generated}/caffe2_lite/workspace.pb.cc")
set_source_files_properties(onnx_export/encode.cc PROPERTIES COMPILE_DEFINITIONS C2L_VERSION="${PROJECT_VERSION}")
target_link_options(caffe2_lite_engine PRIVATE ${C2L_NO_UNDEFINED} LINKER:-Bsymbolic-functions)
target_link_libraries(
  caffe2_lite_engine
  PUBLIC caffe2_lite_internals
  PRIVATE caffe2_lite_api onnx::proto hwy::hwy openblas::hidden Eigen3::Eigen glog::glog PkgConfig::libzip ZLIB::ZLIB
          nlohmann_json::nlohmann_json PkgConfig::re2 PkgConfig::utf8proc Threads::Threads ${CMAKE_DL_LIBS})
# See caffe2_lite/threads/mutex.cc.
target_link_options(caffe2_lite_engine PRIVATE
                    LINKER:--wrap=__cxa_guard_acquire,--wrap=__cxa_guard_release,--wrap=__cxa_guard_abort)
set_target_properties(caffe2_lite_engine PROPERTIES SOVERSION ${PROJECT_VERSION})

# Programs and plug-ins see only these headers.
file(GLOB public_headers CONFIGURE_DEPENDS caffe2_lite/*.h predictor/include/caffe2_lite/*.h)
foreach(header IN LISTS public_headers)
  cmake_path(GET header FILENAME name)
  configure_file("${header}" include/caffe2_lite/${name} COPYONLY)
endforeach()

# The public API, and nothing else.
add_library(caffe2_lite SHARED $<TARGET_OBJECTS:caffe2_lite_api> $<TARGET_OBJECTS:caffe2_lite_c_api>)
add_library(caffe2_lite::caffe2_lite ALIAS caffe2_lite)
target_compile_features(caffe2_lite PUBLIC cxx_std_20)
target_include_directories(caffe2_lite INTERFACE "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>")
# By its file, or CMake would make the engine a target of the installed package.
target_link_libraries(caffe2_lite PUBLIC caffe2_lite_proto PRIVATE $<TARGET_FILE:caffe2_lite_engine> "${ONNX_PROTO_LIBRARY}")
add_dependencies(caffe2_lite caffe2_lite_engine)
target_link_options(caffe2_lite PRIVATE LINKER:-Bsymbolic-functions)
set_target_properties(caffe2_lite PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${abi_version})
c2l_export_only(caffe2_lite api.map)

# A user's project. It takes the engine from the git repository at REPOSITORY, or else finds it installed.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(caffe2_lite GIT_REPOSITORY "${REPOSITORY}" GIT_TAG main)
  FetchContent_MakeAvailable(caffe2_lite)
else()
  find_package(caffe2_lite 0.1 REQUIRED)
endif()

foreach(name first_program hand_built_net)
  add_executable(${name} "${EXAMPLES}/${name}.cc")
  target_link_libraries(${name} PRIVATE caffe2_lite::caffe2_lite)
endforeach()

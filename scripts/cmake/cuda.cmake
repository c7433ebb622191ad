# Looks for the CUDA Toolkit and cuDNN, and sets C2L_HAS_CUDA. Without them the engine has only the CPU.
set(C2L_HAS_CUDA OFF)

# No program links the CUDA library: the engine loads it on request. So this has it built along with a target.
function(c2l_build_devices_with target)
  if(C2L_HAS_CUDA)
    add_dependencies(${target} caffe2_lite_cuda)
  endif()
endfunction()

if(NOT C2L_REQUIRE_CUDA AND (NOT C2L_BUILD_CUDA OR CMAKE_CROSSCOMPILING))
  return()
endif()

find_package(CUDAToolkit 12 QUIET)
if(CUDAToolkit_FOUND)
  find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS}) # That header is new in version 9.
  find_library(CUDNN_LIBRARY cudnn HINTS "${CUDAToolkit_LIBRARY_DIR}")
endif()
if(NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT TARGET CUDA::cublas OR NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
  set(severity NOTICE)
  if(C2L_REQUIRE_CUDA)
    set(severity FATAL_ERROR)
  endif()
  message(${severity} "The CUDA device is not built: it needs the CUDA Toolkit 12 or later, and cuDNN 9.")
  return()
endif()

add_library(CUDA::cudnn UNKNOWN IMPORTED)
set_target_properties(CUDA::cudnn PROPERTIES IMPORTED_LOCATION "${CUDNN_LIBRARY}" INTERFACE_INCLUDE_DIRECTORIES
                                                                                  "${CUDNN_INCLUDE_DIR}")
if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER "${CUDAToolkit_NVCC_EXECUTABLE}")
endif()
if(NOT CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90) # Code for both, and PTX for later GPUs.
endif()
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
enable_language(CUDA)
set(C2L_HAS_CUDA ON)

# Decides whether to build the CUDA back end, and sets `gpu_sources` accordingly.
set(gpu_sources csrc/cuda/absent.cpp)
if(NOT QUICKGRAD_CUDA STREQUAL "AUTO" AND NOT QUICKGRAD_CUDA)
  return()
endif()

# Machine code for Ampere and Hopper, and PTX for whatever comes after.
set(CMAKE_CUDA_ARCHITECTURES 80-real 90 CACHE STRING "GPU architectures")
include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
endif()

# 12.1 brought kernel arguments beyond 4 KB, which the optimizers use.
if(NOT CMAKE_CUDA_COMPILER OR CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.1)
  if(NOT QUICKGRAD_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "QUICKGRAD_CUDA is on, but no working nvcc 12.1 or later was found")
  endif()
  message(STATUS "No working nvcc 12.1 or later was found: building without CUDA")
  return()
endif()

set(gpu_sources ${cuda_sources})
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
# The static runtime finds the driver at first use, so the module loads on machines without one.
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
set(nvcc_options --expt-relaxed-constexpr -Xfatbin=-compress-all -Xcompiler=-Wall,-Wextra,-Wno-unknown-pragmas)
if(QUICKGRAD_WERROR)
  # No kernel may spill registers.
  list(APPEND nvcc_options -Werror=all-warnings -Xptxas=--warn-on-spills,--warning-as-error)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>")

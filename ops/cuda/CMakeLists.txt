# A program links one of tarn_cuda, tarn_no_cuda and the tests' tarn_cuda_emulated, which all define the same functions.
set(sources
  alloc/cuda/check.cpp alloc/cuda/gpu.cpp alloc/cuda/gpus.cpp alloc/cuda/pool.cpp
  ops/cuda/cuda_backend.cpp ops/cuda/graphs.cpp ops/cuda/self_test.cpp ops/cuda/stepper.cpp
  ops/cuda/kernels/launch.cu)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/)
set(TARN_CUDA_SOURCES ${sources} PARENT_SCOPE)

add_library(tarn_no_cuda OBJECT absent.cpp)
target_link_libraries(tarn_no_cuda PUBLIC tarn_ops PRIVATE tarn_warnings)
if(NOT TARN_HAS_CUDA)
  add_library(tarn_cuda ALIAS tarn_no_cuda)
  return()
endif()

add_library(tarn_cuda OBJECT ${sources})
target_include_directories(tarn_cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
# The runtime is linked statically and finds the driver by itself, so the program starts where there is no CUDA.
find_library(CUDA_RUNTIME cudart_static HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} REQUIRED)
target_link_libraries(tarn_cuda PUBLIC tarn_ops PRIVATE ${CUDA_RUNTIME} ${CMAKE_DL_LIBS} rt tarn_warnings)
# Fused multiply-adds only where the source has them, or two kernels could round one sum differently.
set(nvcc_options --fmad=false --expt-relaxed-constexpr -Xptxas=--warn-on-spills,--warn-on-local-memory-usage
  -Xcompiler=-Wall,-Wextra $<$<BOOL:${TARN_WERROR}>:--Werror=all-warnings>)
target_compile_options(tarn_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>")
if(TARN_NVCC STREQUAL one)
  set_target_properties(tarn_cuda PROPERTIES CUDA_ARCHITECTURES 80)  # with PTX, so that later GPUs run it too
endif()
set_target_properties(tarn_cuda PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # clang-tidy reads these in the tests' build
unity_build(tarn_cuda)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX /alloc/cuda/)  # these are in ops/cuda/CMakeLists.txt
add_library(tarn_alloc ${sources})
target_link_libraries(tarn_alloc PUBLIC tarn_core PRIVATE ${CMAKE_DL_LIBS} tarn_warnings)
unity_build(tarn_alloc)

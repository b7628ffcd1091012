file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(tarn_core ${sources})
target_link_libraries(tarn_core
  PUBLIC ${SPDLOG_TARGET} PRIVATE ${CMAKE_DL_LIBS} Boost::headers OpenSSL::Crypto PkgConfig::XXHASH tarn_warnings)
unity_build(tarn_core)

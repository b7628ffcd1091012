# Boost's headers are slow to compile, so what includes them is a translation unit of its own.
file(GLOB http_sources CONFIGURE_DEPENDS http/*.cpp)
add_library(tarn_http ${http_sources})
target_link_libraries(tarn_http PUBLIC tarn_core PRIVATE Boost::headers CURL::libcurl OpenSSL::Crypto tarn_warnings)
# Beast 1.74 asserts wrongly on a last chunk that comes in pieces.
target_compile_definitions(tarn_http PRIVATE BOOST_DISABLE_ASSERTS)
optimize(tarn_http RELEASE -O1 SANITIZE -O0)
unity_build(tarn_http)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/main.cpp ${http_sources})
add_library(tarn_app OBJECT ${sources})
target_link_libraries(tarn_app
  PUBLIC tarn_models tarn_http
  PRIVATE CLI11::CLI11 csv::csv nlohmann_json::nlohmann_json PkgConfig::EDIT PkgConfig::MD4C PkgConfig::UTF8PROC
    tarn_warnings)
target_compile_definitions(tarn_app PRIVATE TARN_VERSION="${PROJECT_VERSION}")
optimize(tarn_app RELEASE -O1 SANITIZE -O0)
unity_build(tarn_app)

# The tests link this with other CUDA back ends too.
add_library(tarn_main OBJECT main.cpp)
target_link_libraries(tarn_main PRIVATE tarn_app tarn_warnings)

add_executable(tarn)
target_link_libraries(tarn PRIVATE tarn_main tarn_app tarn_cuda)

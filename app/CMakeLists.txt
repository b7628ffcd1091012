file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX /app/main.cpp)
add_library(tarn_app OBJECT ${sources})
target_link_libraries(tarn_app
  PUBLIC tarn_models PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::EDIT tarn_warnings)
target_compile_definitions(tarn_app PRIVATE TARN_VERSION="${PROJECT_VERSION}")
optimize(tarn_app RELEASE -O1 SANITIZE -O0)
unity_build(tarn_app)

# The tests link this with other CUDA back ends too.
add_library(tarn_main OBJECT main.cpp)
target_link_libraries(tarn_main PRIVATE tarn_app tarn_warnings)

add_executable(tarn)
target_link_libraries(tarn PRIVATE tarn_main tarn_app tarn_cuda)

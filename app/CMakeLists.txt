file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX /app/main.cpp)
add_library(tarn_app OBJECT ${sources})
target_link_libraries(tarn_app
  PUBLIC tarn_models PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::EDIT tarn_warnings)
target_compile_definitions(tarn_app PRIVATE TARN_VERSION="${PROJECT_VERSION}")
target_compile_options(tarn_app PRIVATE $<$<CONFIG:Release>:-O1>)  # no time is spent here but in compiling
compile_by_folder(tarn_app)

add_executable(tarn main.cpp)
target_link_libraries(tarn PRIVATE tarn_app tarn_cuda tarn_warnings)

# Drivers that show the oracles what no command of tarn prints.
foreach(driver dump_tensor mtp_logits render_template)
  add_executable(tarn_${driver} ${driver}.cpp)
  target_link_libraries(tarn_${driver} PRIVATE tarn_models)
  optimize(tarn_${driver} RELEASE -O0)
endforeach()

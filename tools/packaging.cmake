# What `cmake --install` installs, which is also what a wheel holds, and the .deb that `cpack` makes of it.
include(GNUInstallDirs)

install(TARGETS tarn)
install(FILES alloc/tarn_allocator.h TYPE INCLUDE)
install(FILES README.md CONTRIBUTING.md TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(FILES third_party/ggml/LICENSE TYPE DOC RENAME copyright.ggml)  # of the codebooks in the program
install(DIRECTORY docs TYPE DOC)
install(FILES tools/batch.sbatch tools/example_plugin.c DESTINATION ${CMAKE_INSTALL_DOCDIR}/tools)

if(TARN_PORTABLE)
  target_sources(tarn PRIVATE tools/portable/openssl_config.cpp)
  target_link_libraries(tarn PRIVATE OpenSSL::Crypto tarn_warnings)
  # auditwheel bundles the libraries that tarn links. It loads these three by name, and looks beside those first.
  foreach(name libmimalloc.so.2 libtcmalloc_minimal.so.4 libjemalloc.so.2)
    find_library(ALLOCATOR_${name} ${name} REQUIRED)
    file(REAL_PATH ${ALLOCATOR_${name}} file)
    install(PROGRAMS ${file} DESTINATION lib/tarn RENAME ${name})
  endforeach()
endif()

# Installs what the built program prints, given these arguments.
function(install_output_of command folder name)
  install(CODE "set(file \"\${CMAKE_INSTALL_PREFIX}/${folder}/${name}\")
    file(MAKE_DIRECTORY \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${folder}\")
    execute_process(COMMAND \"$<TARGET_FILE:tarn>\" ${command} OUTPUT_FILE \"\$ENV{DESTDIR}\${file}\"
      COMMAND_ERROR_IS_FATAL ANY)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${file}\")")
endfunction()

if(NOT CMAKE_CROSSCOMPILING)
  install_output_of("manual COMMAND gzip -9n" ${CMAKE_INSTALL_MANDIR}/man1 tarn.1.gz)
  install_output_of("completion bash" ${CMAKE_INSTALL_DATADIR}/bash-completion/completions tarn)
  # Debian's zsh looks in the one under /usr, and in the other under /usr/local.
  install_output_of("completion zsh" ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions _tarn)
  install_output_of("completion zsh" ${CMAKE_INSTALL_DATADIR}/zsh/site-functions _tarn)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The tarn authors")
set(CPACK_PACKAGE_DESCRIPTION "Chats with GGUF and Hugging Face models, answers files of requests, and
compares memory allocators. On a CPU it gives the same bits whatever the
threads, batch, allocator or instruction set.")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
if(NOT TARN_NVCC STREQUAL all)
  set(CPACK_DEBIAN_PACKAGE_RELEASE test)  # it lacks the code for some GPUs, and must not pass for a release
endif()
set(CPACK_DEBIAN_PACKAGE_SECTION utils)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libjemalloc2, libmimalloc-dev, libtcmalloc-minimal4")
include(CPack)

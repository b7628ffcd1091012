#pragma once

// dlopen() and dlsym(), with the extensions of glibc that keep a library's symbols apart from the program's.
namespace tarn {

// Loads a library whose calls go to its own definitions first, so that a malloc replacement does not end up in the C
// library's malloc. If it returns null, dlerror() says why.
void* open_shared_library(const char* path);

// Null unless the library itself defines the symbol; dlsym() would also search the libraries that it depends on.
void* find_own_symbol(void* library, const char* name);

}  // namespace tarn

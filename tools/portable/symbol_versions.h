#pragma once

// A portable build includes this in every source. The linker binds a function to its newest version, and of those that
// tarn calls, only these are newer on Debian 12 than on RHEL 9 (glibc 2.34, GCC 11's libstdc++). Later systems keep the
// older versions. If tarn comes to call another such function, auditwheel stops the release.

// The newer version differs in letting pthread_cancel() unwind it, which tarn never calls.
__asm__(
    ".symver _ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE,"
    "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE@GLIBCXX_3.4.11");

// The newer version lacks System V's error handling.
#if defined(__x86_64__)
__asm__(".symver hypot,hypot@GLIBC_2.2.5");
#elif defined(__aarch64__)
__asm__(".symver hypot,hypot@GLIBC_2.17");
#endif

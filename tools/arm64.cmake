# Stands in for the NDK's toolchain file: Clang and a static libc++ for aarch64, but over glibc.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_SYSROOT $ENV{KILN_SYSROOT})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_C_COMPILER clang-19)
set(CMAKE_CXX_COMPILER clang++-19)
set(CMAKE_C_COMPILER_TARGET aarch64-linux-gnu)
set(CMAKE_CXX_COMPILER_TARGET aarch64-linux-gnu)

set(llvm ${CMAKE_SYSROOT}/usr/lib/llvm-19)
set(jdk /usr/lib/jvm/default-java/include)
set(CMAKE_CXX_FLAGS_INIT "-stdlib++-isystem ${llvm}/include/c++/v1 -isystem ${jdk} -isystem ${jdk}/linux")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-fuse-ld=lld -stdlib=libc++ -static-libstdc++ -static-libgcc -L${llvm}/lib -Wl,--as-needed")
set(CMAKE_SHARED_LINKER_FLAGS_INIT ${CMAKE_EXE_LINKER_FLAGS_INIT})

set(ANDROID_ABI arm64-v8a)
set(ANDROID_PLATFORM_LEVEL 26)
# The one with Clang 19.
set(ANDROID_NDK_MAJOR 28)

# libkiln.so, the library for apps: the executor, the client over HTTP and JNI. And kiln.aar around it.
# docs/android.md says how to build them.
cmake_minimum_required(VERSION 3.22)
project(Kiln C CXX)

set(KILN_ABSEIL "" CACHE PATH "The source of Abseil 20220623")
set(KILN_PROTOBUF "" CACHE PATH "The source of Protobuf, of the same version as protoc")
set(KILN_HEADERS "/usr/include" CACHE PATH "A folder with CL/, flatbuffers/ and nlohmann/")
if(NOT EXISTS "${KILN_ABSEIL}/absl" OR NOT EXISTS "${KILN_PROTOBUF}/src/google")
  message(FATAL_ERROR "Set KILN_ABSEIL and KILN_PROTOBUF to the folders of their sources.")
endif()
find_program(PROTOC protoc REQUIRED)
find_program(FLATC flatc REQUIRED)
find_library(SODIUM libsodium.a REQUIRED)
find_path(SODIUM_HEADERS sodium.h REQUIRED)
find_package(Java REQUIRED COMPONENTS Development)

get_filename_component(root ../.. ABSOLUTE)
set(generated ${CMAKE_BINARY_DIR}/generated)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Before libc++ 20, std::jthread is experimental.
add_compile_options(-Oz -flto -ffunction-sections -fdata-sections -ffp-contract=off -DNDEBUG
                    -fexperimental-library -fvisibility-inlines-hidden)

set(ABSL_PROPAGATE_CXX_STD ON)
set(protobuf_BUILD_TESTS OFF CACHE BOOL "")
set(protobuf_BUILD_PROTOC_BINARIES OFF CACHE BOOL "")
set(protobuf_INSTALL OFF CACHE BOOL "")
set(protobuf_WITH_ZLIB OFF CACHE BOOL "")
add_subdirectory(${KILN_ABSEIL} abseil EXCLUDE_FROM_ALL)
add_subdirectory(${KILN_PROTOBUF} protobuf EXCLUDE_FROM_ALL)

# Only these are taken from the folder, whose other headers may be for another machine.
file(MAKE_DIRECTORY ${generated}/plan_format/plan)
foreach(folder CL flatbuffers nlohmann)
  file(CREATE_LINK ${KILN_HEADERS}/${folder} ${generated}/${folder} SYMBOLIC)
endforeach()

set(outputs)
foreach(name plan_format/service/service plan_format/service/admin client/cache/notes)
  add_custom_command(
    OUTPUT ${generated}/${name}.pb.cc ${generated}/${name}.pb.h
    COMMAND ${PROTOC} -I${root} --cpp_out=lite:${generated} ${root}/${name}.proto
    DEPENDS ${root}/${name}.proto)
  list(APPEND outputs ${generated}/${name}.pb.cc)
endforeach()
foreach(name plan_format/plan/plan plan_format/plan/companions)
  add_custom_command(
    OUTPUT ${generated}/${name}_generated.h
    COMMAND ${FLATC} --cpp --scoped-enums -o ${generated}/plan_format/plan ${root}/${name}.fbs
    DEPENDS ${root}/${name}.fbs)
  list(APPEND outputs ${generated}/${name}_generated.h)
endforeach()

add_library(kiln SHARED no_demangler.cc ${outputs})
# As in the Bazel build, each folder is one translation unit.
set_target_properties(kiln PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(folder plan_format/support plan_format/device plan_format/plan plan_format/protocol
               executor executor/runtime executor/cl executor/gl executor/vk executor/api
               client/net client/cache client/fetch client/loading client/api client/java/jni)
  file(GLOB sources CONFIGURE_DEPENDS ${root}/${folder}/*.cc)
  list(FILTER sources EXCLUDE REGEX
       "(_test|/sample_plan|/grpc_transport|/link|/local_socket|/methods|/chunks)\\.cc$")
  string(REPLACE / _ group ${folder})
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
  target_sources(kiln PRIVATE ${sources})
endforeach()
target_compile_definitions(kiln PRIVATE KILN_WITHOUT_GRPC)
target_compile_options(kiln PRIVATE -Wno-deprecated-builtins)
target_include_directories(kiln PUBLIC ${root}/executor/api/include ${root}/client/api/include
                           PRIVATE ${root} ${generated} ${SODIUM_HEADERS})
target_link_libraries(kiln PRIVATE absl::statusor absl::strings absl::str_format absl::time
                      absl::flat_hash_map libprotobuf-lite ${SODIUM} ${CMAKE_DL_LIBS})
target_link_options(kiln PRIVATE -Oz -flto -fexperimental-library -s LINKER:--gc-sections,--icf=safe
                    LINKER:--no-undefined,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.lds
                    LINKER:-z,max-page-size=16384
                    $<IF:$<PLATFORM_ID:Android>,LINKER:--pack-dyn-relocs=android,LINKER:-zpack-relative-relocs>)

include(UseJava)
file(GLOB classes CONFIGURE_DEPENDS ${root}/client/java/kiln/sdk/*.java)
set(CMAKE_JAVA_COMPILE_FLAGS --release 8 -Xlint:all,-options -Werror)
set(aar ${CMAKE_BINARY_DIR}/aar)
set(module ${aar}/prefab/modules/kiln)
file(COPY aar/ DESTINATION ${aar})
add_jar(classes ${classes} OUTPUT_DIR ${aar})
configure_file(abi.json ${module}/libs/android.${ANDROID_ABI}/abi.json @ONLY)
file(GLOB headers ${root}/executor/api/include/kiln/* ${root}/client/api/include/kiln/*)
add_custom_target(aar ALL
  COMMAND ${CMAKE_COMMAND} -E make_directory ${module}/include/kiln jni/${ANDROID_ABI}
  COMMAND ${CMAKE_COMMAND} -E copy ${headers} ${module}/include/kiln
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:kiln> ${module}/libs/android.${ANDROID_ABI}
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:kiln> jni/${ANDROID_ABI}
  COMMAND ${CMAKE_COMMAND} -E tar cf ../kiln.aar --format=zip
          AndroidManifest.xml classes.jar proguard.txt R.txt jni prefab
  WORKING_DIRECTORY ${aar}
  DEPENDS kiln classes)

# Builds the examples against an installed Kiln: cmake -B build -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.16)
project(kiln_examples C CXX)

find_package(Kiln 0.1 REQUIRED)

add_executable(describe_plan describe_plan.c)
target_link_libraries(describe_plan Kiln::executor)

add_executable(run_plan run_plan.c)
target_link_libraries(run_plan Kiln::executor)

add_executable(load_by_name load_by_name.cc)
target_link_libraries(load_by_name Kiln::client)

add_executable(texture_pipeline texture_pipeline.cc)
target_link_libraries(texture_pipeline Kiln::executor EGL GLESv2)

set_target_properties(load_by_name texture_pipeline PROPERTIES CXX_STANDARD 17)

cmake_minimum_required(VERSION 3.16)
project(hello C)

find_package(tutti 1.1 REQUIRED)
add_executable(hello hello.c)
target_link_libraries(hello PRIVATE tutti::c)

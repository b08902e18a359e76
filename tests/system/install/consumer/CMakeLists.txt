cmake_minimum_required(VERSION 3.16)
project(hello CXX)

find_package(tutti 999 QUIET)
if(tutti_FOUND)
  message(FATAL_ERROR "tutti passes for a version that it is not")
endif()

find_package(tutti 1.0 REQUIRED)
add_executable(hello hello.cpp)
target_link_libraries(hello PRIVATE tutti::tutti)

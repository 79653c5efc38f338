cmake_minimum_required(VERSION 3.16)
project(ball C)

find_package(fdkrecon 0.2 REQUIRED)
add_executable(ball ball.c)
target_link_libraries(ball PRIVATE fdkrecon::fdkrecon m)

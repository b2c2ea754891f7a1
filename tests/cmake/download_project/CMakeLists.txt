# Builds strict/ as accrue builds a dependency that it has downloaded.
cmake_minimum_required(VERSION 3.22)
project(download_project LANGUAGES CXX)

include("${ROOT}/cmake/AccrueDownload.cmake")
accrue_download(strict no-package strict.tar.gz 0)
accrue_build_download(strict TARGETS strict)

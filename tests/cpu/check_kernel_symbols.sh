#!/bin/sh
# check_kernel_symbols.sh OBJECT...
#
# Fails if kernels compiled for a wide instruction set define code that others could be linked to: the linker
# keeps one copy of an inline function, and a processor without that set would then stop on it.
set -eu

symbols=$(nm --defined-only --extern-only --demangle "$@")
echo "$symbols" | grep -q '::table<'
! echo "$symbols" | grep -E '^[0-9a-f]+ [TW] ' | grep -vE '::N_AVX[23]::|Kernels::table<'

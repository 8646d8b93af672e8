"""Runs other programs: the compiler, CMake, and what they make."""

import subprocess

from folders import ROOT

PROBE_SOURCE = "tests/python/support/probe_plugin.c"


def output(*words, **options):
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def compile_plugin(source, library, *flags):
    subprocess.run(
        ["cc", "-shared", "-fPIC", f"-I{ROOT}/include", *flags, ROOT / source, "-o", library], check=True
    )
    return library

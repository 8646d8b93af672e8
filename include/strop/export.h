#pragma once

/// Marks what the shared library exports; all else is hidden.
#define STROP_API __attribute__((visibility("default")))

#include "base/error.h"

#include <new>

namespace strop {

void rethrow_with_context(std::string_view context) {
  try {
    throw;
  } catch (const Error& error) {
    fail("{}: {}", context, error.what());
  } catch (const std::bad_alloc&) {
    fail("{}: out of memory", context);
  } catch (const std::length_error&) {
    fail("{}: out of memory", context);
  }
}

}  // namespace strop

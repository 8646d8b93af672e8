#pragma once

#include <optional>
#include <string>

namespace strop {

/// A shared library that was opened at run time, and stays open for good.
class SharedLibrary {
 public:
  /// Takes a path, or a name for the system to look up. Fails with the system's reason.
  explicit SharedLibrary(const std::string& name);

  static std::optional<SharedLibrary> open_if_present(const std::string& name);

  /// Fails if the library lacks it.
  template <class Symbol>
  Symbol* find(const char* symbol) const {
    return reinterpret_cast<Symbol*>(address_of(symbol));
  }

 private:
  void* address_of(const char* symbol) const;

  void* handle_;
};

}  // namespace strop

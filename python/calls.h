#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>
#include <vector>

#include "arrays.h"
#include "engine/ports.h"
#include "interrupts.h"

namespace strop::python {

/// As Python's `str` gives it.
std::string text_of(nb::handle object);

/// Text from a model, which need not be valid UTF-8.
nb::str to_str(std::string_view text);

/// Turns Python's dictionaries into an engine's lists of tensors, and back.
class CallAdapter {
 public:
  /// The ports outlive the adapter.
  explicit CallAdapter(const Ports& ports);

  /// Calls `runner.run`, on an Engine or a Context, without the GIL.
  template <class Runner>
  nb::dict run(Runner& runner, nb::handle feeds) const {
    const Arguments arguments = gather(feeds);
    std::vector<Tensor> results;
    {
      const InterruptibleWork work;
      results = runner.run(arguments.tensors);
    }
    return to_dict(std::move(results));
  }

  struct Arguments {
    std::vector<nb::object> arrays;
    std::vector<Tensor> tensors;  ///< over the arrays
  };

  Arguments gather(nb::handle feeds) const;

 private:
  bool gather_exact_names(nb::handle feeds, Arguments& arguments) const;
  Tensor borrow_input(std::size_t index, nb::handle object, Arguments& arguments) const;
  nb::dict to_dict(std::vector<Tensor> results) const;

  const Ports* ports_;
  std::vector<nb::str> input_names_;
  std::vector<nb::str> output_names_;
};

}  // namespace strop::python

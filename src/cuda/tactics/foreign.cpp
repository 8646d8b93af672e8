#include "cuda/tactics/foreign.h"

#include <limits>

#include "cuda/tactics/map.h"

namespace strop::cuda {

std::optional<Product> foreign_product_of(const Problem& problem) {
  std::optional<Product> product = Product::of(problem);
  if (!product || product->multiply_adds() < problem.chip->least_work_for_libraries ||
      product->packed_node == nullptr || product->pooling || product->precision == Precision::int8 ||
      product->slides.all(&Slide::phases) > 1) {
    return std::nullopt;
  }
  return product;
}

Offer foreign_offer(std::string name, const Product& product, ForeignProduct multiply) {
  const auto prepare = [product, multiply = std::move(multiply)](Job& job) {
    const auto is_usable = [&](const Operand& operand) {
      return operand.kind != Memory::Kind::port && operand.dtype == product.storage() &&
             operand.layout.offset == 0 && permits(Access::dense, operand.layout);
    };
    const bool reads_in_place = is_usable(product.left) && !product.needs_staging();
    const bool writes_in_place = is_usable(product.output) && product.finish.program.empty();
    const Operand result =
        writes_in_place ? product.output : job.temporary(product.storage(), product.output.shape());
    StepArguments arguments;
    arguments.read(reads_in_place
                       ? product.left
                       : add_staging(job, product.left, product.storage(), product.padded_channels()));
    arguments.read(product.staged_right(job));
    arguments.write(result);
    arguments.write(job.temporary(DType::u8, {kForeignWorkspace}));
    job.add(std::move(arguments).finish(LibraryCall{multiply}));
    if (!writes_in_place) {
      add_map(job, result, product.finish, product.output);
    }
  };
  return {.name = std::move(name),
          .seconds = std::numeric_limits<double>::infinity(),
          .prepare = prepare,
          .precision = product.precision,
          .workspace_bytes = kForeignWorkspace};
}

}  // namespace strop::cuda

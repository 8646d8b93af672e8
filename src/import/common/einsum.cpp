// Einsum as a chain of matrix products, taken from left to right.

#include <algorithm>
#include <cctype>
#include <string>
#include <utility>

#include "base/error.h"
#include "import/common/arithmetic.h"

namespace strop::compose {
namespace {

/// One character for each axis.
using Labels = std::string;

/// The axes of an ellipsis take their labels from the end of this, so that they align as in broadcasting.
constexpr std::string_view kEllipsisLabels = "!#$%&*+/0123456789";

struct Term {
  Value* value = nullptr;
  Labels labels;
};

struct Equation {
  std::vector<Term> terms;
  Labels output;
};

bool has_label(std::string_view labels, char label) {
  return labels.find(label) != std::string_view::npos;
}

Labels among(Labels labels, std::string_view others) {
  std::erase_if(labels, [&](char label) { return !has_label(others, label); });
  return labels;
}

Labels except(Labels labels, std::string_view others) {
  std::erase_if(labels, [&](char label) { return has_label(others, label); });
  return labels;
}

std::size_t count_letters(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char c) { return std::isalpha(c) != 0; });
}

/// `text`, with its ellipsis, if it has one, spelled out as `ellipsis_rank` labels.
Labels parse_labels(std::string text, std::size_t ellipsis_rank) {
  const std::size_t dots = text.find("...");
  const bool has_ellipsis = dots != std::string::npos;
  require(count_letters(text) + (has_ellipsis ? 3 : 0) == text.size(),
          "'{}' may hold only letters and one ellipsis", text);
  if (has_ellipsis) {
    require(ellipsis_rank <= kEllipsisLabels.size(), "the ellipsis in '{}' has too many axes", text);
    text.replace(dots, 3, kEllipsisLabels.substr(kEllipsisLabels.size() - ellipsis_rank));
  }
  return text;
}

/// The ellipsis, and then the letters that occur once, in order.
std::string implicit_output(const std::string& inputs) {
  std::string letters = except(inputs, ".,");
  std::erase_if(letters, [&](char letter) { return std::ranges::count(inputs, letter) > 1; });
  std::ranges::sort(letters);
  return "..." + letters;
}

Equation parse_equation(std::string text, const std::vector<Value*>& operands) {
  std::erase(text, ' ');
  const std::size_t arrow = text.find("->");
  const std::string inputs = text.substr(0, arrow);
  require(static_cast<std::size_t>(std::ranges::count(inputs, ',')) + 1 == operands.size(),
          "it does not fit {} operands", operands.size());

  Equation equation;
  std::size_t widest_ellipsis = 0;
  std::size_t start = 0;
  for (Value* operand : operands) {
    const std::string part = inputs.substr(start, inputs.find(',', start) - start);
    start += part.size() + 1;
    const std::size_t rank = operand->shape.size();
    const std::size_t ellipsis_rank = rank - std::min(rank, count_letters(part));
    Labels labels = parse_labels(part, ellipsis_rank);
    require(labels.size() == rank, "'{}' does not fit an operand of shape {}", part,
            to_string(operand->shape));
    widest_ellipsis = std::max(widest_ellipsis, ellipsis_rank);
    equation.terms.push_back({operand, std::move(labels)});
  }
  const std::string output = arrow == std::string::npos ? implicit_output(inputs) : text.substr(arrow + 2);
  equation.output = parse_labels(output, widest_ellipsis);
  return equation;
}

Dims sizes_of(const Term& term, const Labels& labels) {
  Dims sizes;
  for (const char label : labels) {
    sizes.push_back(term.value->shape[term.labels.find(label)]);
  }
  return sizes;
}

Value* arrange(Builder& b, const Term& term, const Labels& order) {
  Axes permutation;
  for (const char label : order) {
    permutation.push_back(static_cast<int>(term.labels.find(label)));
  }
  return b.transpose(term.value, std::move(permutation));
}

/// Replaces each pair of axes that share a label by their diagonal.
Term take_diagonals(Builder& b, Term term) {
  for (const char label : Labels(term.labels)) {
    const std::size_t first = term.labels.find(label);
    const std::size_t last = term.labels.rfind(label);
    if (first == last) {
      continue;
    }
    const std::int64_t size = term.value->shape[first].value();
    require(term.value->shape[last].value() == size, "the axes labelled '{}' differ in size", label);
    Value* squares = b.move_axis(b.move_axis(term.value, last, -1), first, -1);
    Dims flat(squares->shape.begin(), squares->shape.end() - 1);
    flat.back() = size * size;
    term.value = b.slice(b.reshape(squares, std::move(flat)), -1, 0, size, size + 1);
    term.labels.erase(last, 1).erase(first, 1).push_back(label);
  }
  return term;
}

Term sum_all_but(Builder& b, const Term& term, const Labels& kept) {
  std::vector<std::int64_t> axes;
  for (const char label : except(term.labels, kept)) {
    axes.push_back(static_cast<std::int64_t>(term.labels.find(label)));
  }
  return axes.empty() ? term
                      : Term{b.reduce(op::Reduction::sum, term.value, axes, false), among(term.labels, kept)};
}

/// The term as [batch..., rows, columns].
Value* as_matrices(Builder& b, const Term& term, const Labels& batch, const Labels& rows,
                   const Labels& columns) {
  Dims shape = sizes_of(term, batch);
  shape.push_back(product(sizes_of(term, rows)));
  shape.push_back(product(sizes_of(term, columns)));
  return b.reshape(arrange(b, term, batch + rows + columns), std::move(shape));
}

/// Stretches the term's axes of size 1 among `labels` to their sizes in `other`.
void broadcast_along(Builder& b, Term& term, const Term& other, const Labels& labels) {
  Dims shape = term.value->shape;
  for (const char label : labels) {
    Dim& size = shape[term.labels.find(label)];
    if (size == 1) {
      size = other.value->shape[other.labels.find(label)];
    }
  }
  term.value = b.expand(term.value, shape);
}

/// The product of two terms, summed over all labels but the `needed`.
Term contract(Builder& b, Term left, Term right, const Labels& needed) {
  left = sum_all_but(b, left, needed + right.labels);
  right = sum_all_but(b, right, needed + left.labels);
  const Labels shared = among(left.labels, right.labels);
  const Labels batch = among(shared, needed);
  const Labels summed = except(shared, needed);
  const Labels rows = except(left.labels, shared);
  const Labels columns = except(right.labels, shared);
  broadcast_along(b, left, right, summed);
  broadcast_along(b, right, left, summed);

  Value* a = as_matrices(b, left, batch, rows, summed);
  Value* c = as_matrices(b, right, batch, summed, columns);
  Value* matrices = summed.empty() ? b.multiply(a, c) : b.matmul(a, c);
  Dims shape(matrices->shape.begin(), matrices->shape.end() - 2);
  for (const Dims& sizes : {sizes_of(left, rows), sizes_of(right, columns)}) {
    shape.insert(shape.end(), sizes.begin(), sizes.end());
  }
  return {b.reshape(matrices, std::move(shape)), batch + rows + columns};
}

Value* evaluate_equation(Builder& b, const Equation& equation) {
  Term result = take_diagonals(b, equation.terms.front());
  for (std::size_t next = 1; next < equation.terms.size(); ++next) {
    Labels needed = equation.output;
    for (std::size_t later = next + 1; later < equation.terms.size(); ++later) {
      needed += equation.terms[later].labels;
    }
    result = contract(b, result, take_diagonals(b, equation.terms[next]), needed);
  }
  result = sum_all_but(b, result, equation.output);
  require(result.labels.size() == equation.output.size(),
          "the output repeats a label, or has one that no operand has");
  return arrange(b, result, equation.output);
}

}  // namespace

Value* einsum(Builder& b, std::string_view equation, const std::vector<Value*>& operands) {
  return with_context(fmt::format("the equation '{}'", equation),
                      [&] { return evaluate_equation(b, parse_equation(std::string(equation), operands)); });
}

}  // namespace strop::compose

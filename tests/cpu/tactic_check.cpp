#include "cpu/tactic_check.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "cpu/planner.h"
#include "reference/evaluate.h"

namespace strop::cpu {

namespace {

/// Runs the case with the tactic on every node that it accepts, and says whether there was one.
bool check_case(RandomCase& test, const std::vector<Tensor>& expected, const Tactic& tactic, Isa isa,
                double tolerance) {
  // Small caches make small problems split into blocks as big ones do.
  const std::int64_t l2_bytes = test.one_of({16 << 10, 64 << 10, 1 << 20});
  const Machine machine = {
      isa, static_cast<int>(test.one_of({1, 2, 3, 7})), l2_bytes / 16, l2_bytes, 8 * l2_bytes, true};
  if (std::ranges::none_of(test.graph.nodes(), [&](const Node* node) {
        return tactic.assess({*node, machine}).has_value();
      })) {
    return false;
  }
  SCOPED_TRACE(
      fmt::format("{} on {}, {} threads, L2 {}", tactic.name, name_of(isa), machine.threads, l2_bytes));
  WeightStore store;
  const auto prefer = [&](const Problem& problem, const std::vector<Offer>& offers) -> const Tactic& {
    return tactic.assess(problem) ? tactic : *offers.front().tactic;
  };
  const std::vector<Tensor> actual =
      run_plan(*make_plan(test.graph, machine, store, prefer), test.graph, test.inputs);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    expect_close(actual[i], expected[i], tolerance);
  }
  return true;
}

/// Gives the number of tactics that it checked.
std::size_t check_matching(const std::vector<std::string>& prefixes, bool need_permit, int seeds,
                           const std::function<void(RandomCase&)>& make, double tolerance) {
  std::map<std::string, int> runs;
  for (int seed = 0; seed < seeds && !testing::Test::HasFailure(); ++seed) {
    RandomCase test(seed, need_permit);
    make(test);
    SCOPED_TRACE(fmt::format("seed {}:\n{}", seed, to_string(test.graph)));
    const std::vector<Tensor> expected = reference::evaluate_graph(test.graph, test.inputs);
    for (const Isa isa : supported_isas()) {
      for (const Tactic& tactic : tactics(isa)) {
        if (tactic.is_admitted_by({}) != need_permit &&
            std::ranges::any_of(prefixes,
                                [&](const std::string& prefix) { return tactic.name.starts_with(prefix); })) {
          runs[fmt::format("{} on {}", tactic.name, name_of(isa))] +=
              check_case(test, expected, tactic, isa, tolerance);
        }
      }
    }
  }

  for (const auto& [name, count] : runs) {
    EXPECT_TRUE(count > 0 || testing::Test::HasFailure()) << name << " accepted none of the cases";
  }
  return runs.size();
}

}  // namespace

void check_tactics(const std::vector<std::string>& prefixes, int seeds,
                   const std::function<void(RandomCase&)>& make, double tolerance) {
  EXPECT_GT(check_matching(prefixes, false, seeds, make, tolerance), 0);
}

void check_16_bit_tactics(const std::vector<std::string>& prefixes, int seeds,
                          const std::function<void(RandomCase&)>& make, double tolerance) {
  if (check_matching(prefixes, true, seeds, make, tolerance) == 0) {
    GTEST_SKIP() << "this processor lacks the instructions";
  }
}

}  // namespace strop::cpu

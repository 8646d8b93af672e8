#include "graph/serialize.h"

#include <fmt/core.h>

#include <random>

#include "graph/fixture.h"

namespace strop::test {
namespace {

class Serialize : public GraphFixture {
 protected:
  std::string bytes_of(const Graph& any) {
    stored.clear();
    return serialize(any, [&](const Tensor& tensor) {
      stored.push_back(tensor);
      return stored.size() - 1;
    });
  }

  Graph graph_of(const std::string& bytes) const {
    return deserialize(std::as_bytes(std::span(bytes)), [&](std::uint64_t key, DType, const Shape&) {
      return key < stored.size() ? stored[key] : Tensor();
    });
  }

  /// With a symbol of each kind, every atom, a state, a port's quantisation, an epilogue and subgraphs.
  void build_everything() {
    Value* x = graph.add_input("x", {DType::f32, {m, 2}}, Quantization{0.5, -3});
    Value* y = input({n, 1});
    Value* total = graph.add_state("total", floats({2}, {1, 2}));
    const Program bias = {2, {{Function::add, {0, 1}}}};
    Value* dense =
        graph.add_node(op::MatMul{}, {x, builder.constant(counting({2, 2})), total}, {"a", "b"}, bias)
            ->output();
    graph.set_next_state(total, builder.reduce(op::Reduction::sum, dense, {0}, false));
    const Dim k =
        builder.dims_of(builder.cast(builder.reduce(op::Reduction::sum, y, {0, 1}, false), DType::i64))[0];
    const auto body = [&](Builder& inner, Value* trip, const Values& carried) {
      const Values next = inner.branch(
          inner.apply(Function::less, trip, 1),
          [&](Builder& b) {
            return Values{b.concat({carried[0], x}, 0)};
          },
          [&](Builder& b) { return Values{b.multiply(carried[0], 3)}; });
      return Builder::Trip{nullptr, next, {trip}};
    };
    Values outputs = builder.loop(builder.from_dim(k), nullptr, {builder.add(dense, y)}, body);
    outputs.push_back(
        builder.from_dims({min(n, 4) * max(k, m), if_negative(k, floor_div(n, m), broadcast(n, m))}));
    finish(outputs);
  }

  std::vector<Tensor> stored;
};

TEST_F(Serialize, AGraphComesBackTheSame) {
  build_everything();
  const std::string bytes = bytes_of(graph);
  Graph copy = graph_of(bytes);
  EXPECT_EQ(to_string(copy), to_string(graph));
  EXPECT_EQ(copy.inputs()[0].quantization.value().zero_point, -3);
  EXPECT_EQ(copy.states()[0].initial.data(), graph.states()[0].initial.data());
  EXPECT_EQ(copy.nodes().back()->id, graph.nodes().back()->id);
  EXPECT_GT(copy.new_id(), copy.nodes().back()->id);
  EXPECT_EQ(bytes_of(copy), bytes);

  const std::vector<Tensor> inputs = {counting({3, 2}), floats({1, 1}, {2}), floats({2}, {5, 6})};
  EXPECT_TRUE(
      std::ranges::equal(reference::evaluate_graph(copy, inputs), run(inputs),
                         [](const Tensor& a, const Tensor& b) { return static_cast<bool>(same(a, b)); }));
}

TEST_F(Serialize, DamageGivesAnErrorOrAValidGraph) {
  build_everything();
  const std::string bytes = bytes_of(graph);
  for (std::size_t length = 0; length < bytes.size(); ++length) {
    EXPECT_THROW(graph_of(bytes.substr(0, length)), Error);
  }
  EXPECT_TRUE(fails("1 bytes follow its end", [&] { graph_of(bytes + "!"); }));
  EXPECT_TRUE(fails("version 99", [&] { graph_of("c" + bytes.substr(1)); }));

  std::mt19937 random(4);
  for (int round = 0; round < 3000; ++round) {
    std::string damaged = bytes;
    char& byte = damaged[round % damaged.size()];
    byte = static_cast<char>(random() % (round % 2 == 0 ? 8 : 256));
    std::optional<Graph> accepted;
    try {
      accepted = graph_of(damaged);
    } catch (const Error&) {
      continue;
    }
    EXPECT_NO_THROW(verify(*accepted));
  }
}

struct Encoded {
  Op op;
  std::vector<Type> inputs;
  std::string hex;
};

Type f32(const Dims& shape) {
  return {DType::f32, shape};
}

Type i64(const Dims& shape) {
  return {DType::i64, shape};
}

Type u8(const Dims& shape) {
  return {DType::u8, shape};
}

/// Each operator in the order of Op, with its attributes away from their defaults.
std::vector<Encoded> encodings() {
  const Type x = f32({2, 2});
  const Type image = f32({1, 4, 4, 2});
  const Type flag = {DType::boolean, {}};
  const Window window = {{1, 2, 3, 4, 5}};
  const auto subgraph = [](const std::vector<Type>& inputs) {
    auto identity = std::make_shared<Graph>();
    for (const Type& type : inputs) {
      identity->add_input("", type);
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      identity->add_output("", identity->inputs().back().value);
    }
    return identity;
  };
  return {
      {op::Apply{Function::power}, {x, x}, "00 25"},
      {op::Elementwise{{2, {{Function::less, {1, 0}}}}}, {x, x}, "01 04 01 2b 02 00 00"},
      {op::Cast{DType::u8}, {x}, "02 08"},
      {op::Quantize{}, {x, x, i64({})}, "03"},
      {op::Dequantize{}, {i64({}), x, i64({})}, "04"},
      {op::Reshape{{4}}, {x}, "05 01 00 08"},
      {op::Transpose{{1, 0}}, {x}, "06 02 02 00"},
      {op::Slice{{3}, {2}, {-1}}, {f32({4})}, "07 01 00 06 01 00 04 01 01"},
      {op::Expand{{64}}, {f32({})}, "08 01 00 80 01"},
      {op::Concat{1}, {x}, "09 02"},
      {op::Pad{{1}, {2}, op::PadMode::wrap}, {f32({4}), f32({})}, "0a 01 00 02 01 00 04 04"},
      {op::Gather{1}, {x, i64({})}, "0b 02"},
      {op::GatherElements{1}, {x, i64({1, 1})}, "0c 02"},
      {op::GatherND{1}, {x, i64({2, 1})}, "0d 02"},
      {op::ScatterElements{1, op::Combine::maximum}, {x, i64({2, 2}), x}, "0e 02 04"},
      {op::ScatterND{op::Combine::add}, {x, i64({2, 1}), x}, "0f 01"},
      {op::FromDims{DType::i32, {1}, {3}}, {}, "10 06 01 02 01 00 06"},
      {op::ToDims{{3}}, {i64({})}, "11 01 00 06"},
      {op::Iota{3}, {}, "12 00 06"},
      {op::Reduce{op::Reduction::maximum, {1}}, {x}, "13 04 01 02"},
      {op::ArgExtreme{1, false, true}, {x}, "14 02 00 01"},
      {op::Cumulate{op::Reduction::minimum, 1, true, false}, {x}, "15 03 02 01 00"},
      {op::TopK{1, 2, false}, {x}, "16 02 00 04 00"},
      {op::Softmax{1, true}, {x}, "17 02 01"},
      {op::Normalize{{1}, 2, false}, {x}, "18 01 02 80 80 80 80 04 00"},
      {op::MatMul{true}, {x, x}, "19 01"},
      {op::Conv{window, 2}, {f32({1, 9, 2}), f32({1, 1, 2})}, "1a 01 02 04 06 00 08 00 0a 04"},
      {op::ConvTranspose{window, 2}, {f32({1, 9, 2}), f32({1, 1, 2})}, "1b 01 02 04 06 00 08 00 0a 04"},
      {op::Pool{op::Pooling::padded_average, window}, {f32({1, 9, 2})}, "1c 02 01 02 04 06 00 08 00 0a"},
      {op::Attention{2, true}, {x, x, x}, "1d 80 80 80 80 04 01"},
      {op::Recurrent{op::Cell::gru_reset_first, true},
       {f32({1, 2, 6}), f32({2, 6}), x, f32({2})},
       "1e 02 01 00"},
      {op::Resize{{{3, 0, 2, 0}},
                  op::Interpolation::cubic,
                  op::Coordinates::crop,
                  op::Rounding::half_up,
                  0,
                  true,
                  false,
                  2},
       {f32({4})},
       "1f 01 00 06 00 80 80 80 80 80 80 80 80 40 00 02 06 03 00 01 00 80 80 80 80 04"},
      {op::GridSample{op::Interpolation::nearest, op::Border::reflect, true}, {image, image}, "20 00 02 01"},
      {op::RoiAlign{2, 3, 4, 0, false, true}, {image, f32({1, 4}), i64({1})}, "21 04 06 08 00 00 01"},
      {op::CropAndResize{2, 3, op::Interpolation::linear, 0},
       {image, f32({1, 4}), i64({1})},
       "22 04 06 01 00"},
      {op::Dft{true}, {x}, "23 01"},
      {op::Determinant{}, {x}, "24"},
      {op::Random{{3}, true, 5}, {i64({2})}, "25 01 00 06 01 0a"},
      {op::NonZero{3}, {x}, "26 00 06"},
      {op::Unique{1, false, 2}, {x}, "27 02 00 00 04"},
      {op::NonMaxSuppression{3}, {f32({1, 2, 4}), f32({1, 1, 2}), i64({}), f32({}), f32({})}, "28 00 06"},
      {op::If{subgraph({flag}), subgraph({flag}), {flag}},
       {flag, flag},
       "29 01 00 00 0c 00 00 00 01 00 00 01 01 00 00 0c 00 00 00 01 00 00 01 01 0c 00"},
      {op::Loop{subgraph({i64({}), flag}), 1, {flag}},
       {i64({}), flag, flag},
       "2a 02 00 00 07 00 00 00 0c 00 00 00 02 00 00 02 00 00 02 02 01 0c 00"},
      {op::Reinterpret{DType::i32}, {x}, "2b 06"},
      {op::IntegerConv{window, 2, DType::f32},
       {u8({1, 9, 2}), u8({1, 1, 2}), u8({}), u8({})},
       "2c 01 02 04 06 00 08 00 0a 04 00"},
      {op::IntegerMatMul{true, DType::i32}, {u8({2, 2}), u8({2, 2}), u8({}), u8({2})}, "2d 01 06"},
      {op::IntegerElementwise{{2, {{Function::less, {1, 0}}}}, DType::u8},
       {x, u8({})},
       "2e 04 01 2b 02 00 00 08"},
      {op::Custom{"p", "n", {{"a", {1}, {0}, {"t"}}}, {flag}},
       {x},
       "2f 01 70 01 6e 01 01 61 01 02 01 00 01 01 74 01 0c 00"},
  };
}

std::string to_hex(const std::string& bytes) {
  std::string hex;
  for (const char byte : bytes) {
    hex += fmt::format("{}{:02x}", hex.empty() ? "" : " ", static_cast<unsigned char>(byte));
  }
  return hex;
}

// Where the next two tests have to change, so does the version in serialize.cpp.

TEST_F(Serialize, EveryOperatorKeepsItsEncoding) {
  const std::vector<Encoded> all = encodings();
  ASSERT_EQ(all.size(), std::variant_size_v<Op>);
  for (const Encoded& each : all) {
    Graph single;
    Values inputs;
    for (const Type& type : each.inputs) {
      inputs.push_back(single.add_input("", type));
    }
    single.add_output("", single.add_node(each.op, inputs)->output());
    const std::string bytes = bytes_of(single);
    // The count of one node and its id come before the operator, and an empty epilogue after it.
    EXPECT_NE(to_hex(bytes).find("01 00 " + each.hex + " 02 00 00"), std::string::npos)
        << name_of(each.op) << " in " << to_hex(bytes);
    EXPECT_EQ(describe(graph_of(bytes).nodes().at(0)->op), describe(each.op));
  }
}

TEST_F(Serialize, TheFrameKeepsItsEncoding) {
  Value* x = graph.add_input("x", {DType::u8, {n}}, Quantization{2, 1});
  builder.set_sources({"s"});
  graph.add_state("t", integers({}, {0}));
  graph.add_output("y", builder.concat({x, builder.constant(Tensor::zeros(DType::u8, {3}))}, 0));
  EXPECT_EQ(to_hex(bytes_of(graph)),
            "01 01 00 01 01 6e "                                      // version; the symbol n
            "01 01 78 01 80 80 80 80 04 02 08 01 01 02 01 00 00 00 "  // the input
            "01 01 74 07 00 00 "                                      // the state
            "01 00 09 00 02 00 01 01 73 02 01 00 08 01 06 01 "        // the node and its constant
            "01 01 79 00 04 02");                                     // the output; the next state
}

}  // namespace
}  // namespace strop::test

// What a host program needs: bytes, cancellation, linked plug-ins and the C interface.

#include "base/convert.h"
#include "engine/engines.h"
#include "strop/plugin.h"

namespace strop::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

const char* negate_element(const strop_node* node) {
  *static_cast<float*>(node->outputs[0].data) = -*static_cast<const float*>(node->inputs[0].data);
  return nullptr;
}

constexpr strop_operator kNegation = {.name = "Negate", .output_count = 1, .cpu = negate_element};
constexpr strop_plugin kSigns = {STROP_PLUGIN_ABI, "signs", &kNegation, 1};

class Embedding : public EngineTest {
 protected:
  /// Adds 1 to its state, as many times as its input says.
  Engine counter() {
    Value* total = graph_->add_state("total", Tensor::zeros(DType::f32, {}));
    const auto add_one = [](Builder& body, Value* /*trip*/, const std::vector<Value*>& carried) {
      return Builder::Trip{.carried = {body.add(carried[0], 1.0)}};
    };
    Value* next = builder_.loop(input("trips", {}, DType::i64), nullptr, {total}, add_one)[0];
    graph_->set_next_state(total, next);
    graph_->add_output("total", next);
    return engine();
  }

  static std::vector<Tensor> trips(std::int64_t count) { return {Tensor::of<std::int64_t>({}, {count})}; }

  static constexpr std::int64_t kEndless = std::int64_t{1} << 62;
};

TEST_F(Embedding, LoadsFromBytesThatThenGoAway) {
  std::vector<std::byte> content = counter().to_bytes();
  const Engine loaded = Engine::load(content, {.cache = false});
  std::ranges::fill(content, std::byte{0});
  EXPECT_THAT(to_vector<float>(loaded.run(trips(3))[0]), ElementsAre(3));
}

TEST_F(Embedding, CancelsAnEndlessRunAndKeepsTheState) {
  Context context = counter().context();
  context.run(trips(2));
  {
    int questions = 0;
    const CancelScope scope([&] { return ++questions == 100; });
    EXPECT_THROW(context.run(trips(kEndless)), Cancelled);
    EXPECT_EQ(questions, 100);
  }
  EXPECT_THAT(to_vector<float>(context.run(trips(1))[0]), ElementsAre(3));
}

TEST_F(Embedding, CancelsALoadAtAnyPoint) {
  Value* weights = builder_.constant(noise({32, 32}));
  graph_->add_output("y", builder_.matmul(input("x", {4, 32}), weights));
  int questions = 0;
  {
    const CancelScope counting([&] { return ++questions < 0; });
    engine();
  }
  ASSERT_GT(questions, 1);
  for (int point = 1; point <= questions; ++point) {
    const CancelScope scope([left = point]() mutable { return --left == 0; });
    EXPECT_THROW(engine(), Cancelled) << point;
  }
}

TEST_F(Embedding, AsksOnlyTheInnermostScope) {
  const CancelScope outer([] { return true; });
  {
    const CancelScope shield(nullptr);
    EXPECT_NO_THROW(CancelScope::check());
  }
  EXPECT_THROW(CancelScope::check(), Cancelled);
}

TEST_F(Embedding, RunsALinkedPlugin) {
  const op::Custom negate = {.plugin = "signs", .name = "Negate", .results = {{DType::f32, {1}}}};
  graph_->add_output("y", builder_.emit(negate, {input("x", {1})}));
  const std::vector<Tensor> inputs = {Tensor::of<float>({1}, {4})};
  EXPECT_THAT(to_vector<float>(engine({.linked_plugins = {&kSigns}}).run(inputs)[0]), ElementsAre(-4));
  EXPECT_THAT([&] { engine(); }, fails_with("the plug-in 'signs' has no operator Negate"));
}

TEST_F(Embedding, RefusesAStoredResultThatTheShapeRuleDoesNotGive) {
  const op::Custom negate = {.plugin = "signs", .name = "Negate", .results = {{DType::u8, {1}}}};
  graph_->add_output("y", builder_.emit(negate, {input("x", {1})}));
  EXPECT_THAT([&] { engine({.linked_plugins = {&kSigns}}); }, fails_with("now gives float32[1]"));
}

class FromC : public Embedding {
 protected:
  void SetUp() override {
    content_ = counter().to_bytes();
    ASSERT_EQ(strop_options_new(&options_), STROP_OK);
    ASSERT_EQ(strop_options_set_integer(options_, "cache", 0), STROP_OK);
    ASSERT_EQ(strop_options_set_metadata(options_, "unit", "trips"), STROP_OK);
    ASSERT_EQ(load(&engine_), STROP_OK) << strop_last_error();
    ASSERT_EQ(strop_context_new(engine_, &context_), STROP_OK);
  }

  void TearDown() override {
    strop_options_free(options_);
    strop_engine_free(engine_);
    strop_context_free(context_);
  }

  strop_status load(strop_engine** engine) {
    return strop_engine_load_bytes(content_.data(), content_.size(), options_, engine);
  }

  static void expect_failure(strop_status status, const std::string& message) {
    EXPECT_EQ(status, STROP_ERROR);
    EXPECT_THAT(strop_last_error(), HasSubstr(message));
  }

  std::vector<std::byte> content_;
  strop_options* options_ = nullptr;
  strop_engine* engine_ = nullptr;
  strop_context* context_ = nullptr;
  std::int64_t trips_ = 2;
  float total_ = 0;
  strop_tensor input_ = {.dtype = STROP_I64, .data = &trips_};
  strop_tensor output_ = {.dtype = STROP_F32, .data = &total_};
};

TEST_F(FromC, DescribesTheEngine) {
  strop_port port;
  EXPECT_EQ(strop_engine_input_count(engine_), 1U);
  ASSERT_EQ(strop_engine_input(engine_, 0, &port), STROP_OK);
  EXPECT_STREQ(port.name, "trips");
  EXPECT_EQ(port.tensor.dtype, STROP_I64);
  EXPECT_EQ(strop_tensor_bytes(&port.tensor), 8U);
  expect_failure(strop_engine_output(engine_, 1, &port), "there is no output 1");
  EXPECT_STREQ(strop_engine_metadata(engine_, "unit"), "trips");
  EXPECT_EQ(strop_engine_metadata(engine_, "absent"), nullptr);
  const strop_tensor open = {.rank = 1, .shape = {STROP_ANY}};
  EXPECT_EQ(strop_tensor_bytes(&open), 0U);
}

TEST_F(FromC, ObeysTheMemoryLimit) {
  const std::size_t usual = strop_memory_limit();
  EXPECT_GT(strop_memory_in_use(), 0U);
  strop_set_memory_limit(1);
  strop_engine* other = nullptr;
  expect_failure(load(&other), "out of memory");
  strop_set_memory_limit(usual);
}

TEST_F(FromC, KeepsStateOnlyInAContext) {
  for (const float expected : {2.0F, 4.0F}) {
    ASSERT_EQ(strop_engine_run(engine_, &input_, 1, &output_, 1), STROP_OK);
    EXPECT_EQ(total_, 2);
    ASSERT_EQ(strop_context_run(context_, &input_, 1, &output_, 1), STROP_OK);
    EXPECT_EQ(total_, expected);
  }
  ASSERT_EQ(strop_context_reset(context_), STROP_OK);
  strop_tensor lent;
  ASSERT_EQ(strop_context_run_lending(context_, &input_, 1, &lent, 1), STROP_OK);
  EXPECT_EQ(lent.rank, 0);
  EXPECT_EQ(*static_cast<float*>(lent.data), 2);
}

TEST_F(FromC, CancelsALoadAndARun) {
  const strop_cancel_callback always = [](void* /*user*/) { return 1; };
  strop_options_cancel_if(options_, always, nullptr);
  strop_engine* other = engine_;
  EXPECT_EQ(load(&other), STROP_CANCELLED);
  EXPECT_EQ(other, nullptr);

  trips_ = kEndless;
  int left = 50;
  strop_context_cancel_if(
      context_, [](void* user) { return --*static_cast<int*>(user) == 0 ? 1 : 0; }, &left);
  EXPECT_EQ(strop_context_run(context_, &input_, 1, &output_, 1), STROP_CANCELLED);
}

TEST_F(FromC, Logs) {
  std::string log;
  strop_options_on_log(
      options_, [](void* user, const char* line) { *static_cast<std::string*>(user) += line; }, &log);
  strop_engine* other = nullptr;
  ASSERT_EQ(load(&other), STROP_OK);
  strop_engine_free(other);
  EXPECT_THAT(log, HasSubstr("Ready after"));
}

TEST_F(FromC, TurnsEveryMisuseIntoAStatus) {
  expect_failure(strop_options_set_integer(options_, "device", 1), "no integer option 'device'");
  expect_failure(strop_options_set_integer(options_, "threads", kEndless), "threads cannot be");
  expect_failure(strop_options_set_text(options_, "device", nullptr), "null");
  expect_failure(strop_engine_run(nullptr, &input_, 1, &output_, 1), "null");
  expect_failure(strop_engine_run(engine_, nullptr, 1, &output_, 1), "null");
  expect_failure(strop_context_run_lending(context_, &input_, 1, &output_, 0), "0 outputs");
  expect_failure(strop_context_enqueue(context_, &input_, 1, &output_, 1, nullptr),
                 "only an engine on a GPU");

  const auto run_on = [&](const strop_tensor& x) { return strop_engine_run(engine_, &x, 1, &output_, 1); };
  expect_failure(run_on({.dtype = 256, .data = &trips_}), "no element type");
  expect_failure(run_on({.dtype = STROP_I64, .rank = 99, .data = &trips_}), "rank");
  expect_failure(run_on({.dtype = STROP_I64}), "data is null");
  expect_failure(run_on({.dtype = STROP_I64, .data = content_.data() + 1}), "aligned");
}

}  // namespace
}  // namespace strop::testing

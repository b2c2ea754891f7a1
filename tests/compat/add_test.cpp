// compat::add on each form of buffer.
#include <accrue/compat/add.h>

#include "tests/compat/mocks.h"
#include "tests/support/device_test.h"
#include "tests/support/probes.h"

namespace accrue::test {
namespace {

using ::testing::FieldsAre;

static_assert(compat::add_arity<mock::Three> == 3);
static_assert(compat::add_arity<mock::Four> == 4);
static_assert(compat::add_arity<mock::Five> == 5);
static_assert(compat::add_arity<mock::FourAndFive> == 5);
static_assert(compat::add_arity<autograd::InputBuffer> == 5);
static_assert(compat::add_arity<mock::Two> == 0);
static_assert(compat::add_arity<mock::EndsIn<int>> == 0);
static_assert(compat::add_arity<mock::EndsIn<bool>> == 0);
static_assert(compat::add_arity<mock::EndsIn<const mock::Stream&>> == 0);
static_assert(compat::add_arity<int> == 0);

template <class Buffer, class... Rest>
mock::Notes added(Rest... rest) {
  Buffer buffer;
  mock::Gradient grad = std::make_unique<int>(7);
  compat::add(buffer, 2, std::move(grad), rest...);
  return buffer;
}

using Compat = DeviceTest;

TEST_F(Compat, StreamsThatAreLeftOutArriveEmpty) {
  EXPECT_THAT(added<mock::Three>(), FieldsAre(3, 2, 7, -1, -1, nullptr));
  EXPECT_THAT(added<mock::Four>(), FieldsAre(4, 2, 7, -1, -1, nullptr));
  EXPECT_THAT(added<mock::Five>(), FieldsAre(5, 2, 7, -1, -1, nullptr));
  EXPECT_THAT(added<mock::Five>(mock::Stream(8)), FieldsAre(5, 2, 7, 8, -1, nullptr));

  mock::Four buffer;
  compat::add(buffer, 0, std::make_unique<int>(1), {}, mock::Stream(9));
  EXPECT_EQ(buffer.producer, -1);
  EXPECT_EQ(buffer.consumer, 9);
}

TEST_F(Compat, EachFormGetsAllThatItCanTake) {
  const mock::Stream from(8);
  const mock::MaybeStream to(9);
  mock::Node node;
  EXPECT_THAT(added<mock::Three>(from), FieldsAre(3, 2, 7, 8, -1, nullptr));
  EXPECT_THAT(added<mock::Four>(from, to, &node), FieldsAre(4, 2, 7, 8, 9, nullptr));
  EXPECT_THAT(added<mock::Five>(from, to, &node), FieldsAre(5, 2, 7, 8, 9, &node));
  EXPECT_THAT(added<mock::FourAndFive>(from, to), FieldsAre(5, 2, 7, 8, 9, nullptr));
}

TEST_F(Compat, SumsInPlaceInAccruesOwnBuffer) {
  const NoGradGuard no_grad;
  const Stream stream = current_stream(device());
  autograd::InputBuffer buffer(1);
  Tensor first = constant({1, 2});
  const void* memory = first.data_ptr();
  compat::add(buffer, 0, std::move(first));
  compat::add(buffer, 0, constant({10, 20}), stream, stream);
  compat::add(buffer, 0, constant({100, 200}), std::nullopt, stream, nullptr);
  buffer.wait(stream);
  EXPECT_THAT(buffer[0], Holds({111, 222}));
  EXPECT_EQ(buffer[0].data_ptr(), memory);
}

/// accrue's buffer, with only the form of this arity to be seen.
template <int kArity>
struct Narrowed : autograd::InputBuffer {
  using InputBuffer::InputBuffer;

  template <int k = kArity, std::enable_if_t<k == 3, int> = 0>
  void add(std::size_t pos, Tensor&& grad, const std::optional<Stream>& from) {
    InputBuffer::add(pos, std::move(grad), from);
  }
  template <int k = kArity, std::enable_if_t<k == 4, int> = 0>
  void add(std::size_t pos, Tensor&& grad, const std::optional<Stream>& from,
           const std::optional<Stream>& to) {
    InputBuffer::add(pos, std::move(grad), from, to);
  }
  template <int k = kArity, std::enable_if_t<k == 5, int> = 0>
  void add(std::size_t pos, Tensor&& grad, const std::optional<Stream>& from,
           const std::optional<Stream>& to, autograd::Node* node) {
    InputBuffer::add(pos, std::move(grad), from, to, node);
  }
};

template <int kArity>
void expect_safe_sums(int gradients) {
  static_assert(compat::add_arity<Narrowed<kArity>> == kArity);
  const NoGradGuard no_grad;
  const Stream consumer(DeviceTest::device());
  const StreamGuard consuming(consumer);
  Narrowed<kArity> buffer(2);
  for (int i = 0; i < gradients; ++i) {
    const Stream producer(DeviceTest::device());
    std::optional<StreamGuard> producing(producer);
    Tensor grad = DeviceTest::constant({1, 2}) * 1;
    producing.reset();
    if constexpr (kArity == 3) {
      compat::add(buffer, 1, std::move(grad), producer);
    } else {
      compat::add(buffer, 1, std::move(grad), producer, consumer, nullptr);
    }
  }
  const variable_list sums = compat::take(std::move(buffer), consumer);
  EXPECT_FALSE(sums[0].defined());
  EXPECT_THAT(sums[1], Holds({gradients, 2 * gradients}));
}

TEST_F(Compat, EachFormSumsAcrossStreamsUnderBothDesigns) {
  for (const int gradients : {1, 3}) {
    expect_safe_sums<3>(gradients);
    expect_safe_sums<4>(gradients);
    expect_safe_sums<5>(gradients);
    const Following old(autograd::StreamDesign::Torch27);
    expect_safe_sums<4>(gradients);
    expect_safe_sums<5>(gradients);
  }
}

TEST_F(Compat, PeekLeavesTheSumInTheBuffer) {
  const NoGradGuard no_grad;
  autograd::InputBuffer buffer(2);
  compat::add(buffer, 0, constant({1, 2}));
  const Tensor early = compat::peek(buffer, 0);
  compat::add(buffer, 0, constant({10, 20}));
  EXPECT_THAT(early, Holds({1, 2}));
  EXPECT_FALSE(compat::peek(buffer, 1).defined());
  EXPECT_THROW(compat::peek(buffer, 2), std::out_of_range);
  EXPECT_THAT(compat::take(std::move(buffer))[0], Holds({11, 22}));
}

TEST_F(Compat, PeekKeepsTheSlotsHistory) {
  const Tensor x = leaf({1, 2});
  autograd::InputBuffer buffer(1);
  compat::add(buffer, 0, x * 3);
  {
    const NoGradGuard no_grad;
    EXPECT_THAT(compat::peek(buffer, 0), Holds({3, 6}));
  }
  compat::take(std::move(buffer))[0].sum().backward();
  EXPECT_THAT(x.grad(), Holds({3, 3}));
}

/// Each read is still running, with its handle dropped, when the next gradient is added in place.
void expect_safe_peeks(int gradients, const std::optional<Stream>& consumer) {
  const NoGradGuard no_grad;
  const Device device = DeviceTest::device();
  const Stream producer(device), reader(device), taker = consumer.value_or(Stream(device));
  const Tensor pair = DeviceTest::constant({1, 2});
  producer.wait_stream(current_stream(device));
  autograd::InputBuffer buffer(1);
  variable_list reads;
  for (int i = 0; i < gradients; ++i) {
    std::optional<StreamGuard> guard(producer);
    Tensor grad = pair * 1;
    guard.reset();
    compat::add(buffer, 0, std::move(grad), producer, consumer);
    const Tensor seen = compat::peek(buffer, 0, consumer, reader);
    guard.emplace(reader);
    reads.push_back(seen * 1);
  }
  {
    const Tensor sum = compat::take(std::move(buffer), taker)[0];
    const StreamGuard guard(taker);
    EXPECT_THAT(sum.mul_(10), Holds({10 * gradients, 20 * gradients}));
  }
  const StreamGuard guard(reader);
  for (int i = 1; i <= gradients; ++i) EXPECT_THAT(reads[i - 1], Holds({i, 2 * i}));
}

TEST_F(Compat, PeekDoesNotRaceWithLaterAddsUnderBothDesigns) {
  for (const int gradients : {1, 3}) {
    expect_safe_peeks(gradients, Stream(device()));
    expect_safe_peeks(gradients, std::nullopt);
    const Following old(autograd::StreamDesign::Torch27);
    expect_safe_peeks(gradients, Stream(device()));
    expect_safe_peeks(gradients, std::nullopt);
  }
}

}  // namespace
}  // namespace accrue::test

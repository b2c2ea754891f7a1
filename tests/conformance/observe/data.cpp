// Samplers, transforms and loaders, wherever their order is defined.
#ifdef CONFORMANCE_LIBTORCH
#include <torch/data.h>
#else
#include <accrue/data.h>
#endif

#include <stdexcept>

#include "tests/conformance/observe/record.h"
#include "tests/conformance/observe/samples.h"
#include "tests/conformance/observe/subjects.h"

namespace accrue::test {
namespace {

namespace datasets = torch::data::datasets;
namespace samplers = torch::data::samplers;
namespace transforms = torch::data::transforms;
using torch::data::DataLoaderOptions, torch::data::Example, torch::data::TensorExample;

struct Pictures : datasets::Dataset<Pictures> {
  explicit Pictures(std::size_t bad_index = SIZE_MAX) : bad(bad_index) {}

  Example<> get(std::size_t index) override {
    if (index == bad) throw std::out_of_range("no such picture");
    const int salt = static_cast<int>(index);
    return {sample({3, 2, 2}, salt), torch::tensor(salt).to(kInt64)};
  }
  std::optional<std::size_t> size() const override { return 7; }

  std::size_t bad;
};

template <class Sampler>
void note_epoch(Sampler& sampler) {
  note("start", text_of(sampler.index()));
  while (const auto indices = sampler.next(3)) {
    std::string text;
    for (const std::size_t index : *indices) text += text_of(index, ' ');
    note("batch", text_of(text, "then ", sampler.index()));
  }
}

template <class Sampler>
void note_shares(std::size_t size, std::size_t ranks, bool duplicates) {
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    Sampler sampler(size, ranks, rank, duplicates);
    note_epoch(sampler);
    sampler.set_epoch(5);
    sampler.reset(size + 2);
    note_epoch(sampler);
  }
}

void note_pictures(const DataLoaderOptions& options) {
  const auto loader = torch::data::make_data_loader<samplers::SequentialSampler>(
      Pictures()
          .map(transforms::Normalize<>({0.1, 0.2, 0.3}, {0.5, 1.0, 2.0}))
          .map(transforms::TensorLambda<>([](const Tensor& x) { return x[1]; }))
          .map(transforms::Stack<>()),
      options);
  note("max_jobs", text_of(loader->options().max_jobs));
  for (int epoch = 0; epoch < 2; ++epoch) {
    for (const Example<>& batch : *loader) note("batch", std::vector{batch.data, batch.target});
  }
}

void note_failure(std::size_t workers) {
  const auto loader = torch::data::make_data_loader<samplers::SequentialSampler>(
      Pictures(3), DataLoaderOptions(2).workers(workers));
  auto batch = loader->begin();
  note("before", batch->front().target);
  try {
    ++batch;
  } catch (const torch::data::WorkerException&) {
    note("thrown", "by a worker");
  } catch (const std::out_of_range&) {
    note("thrown", "as it is");
  }
  note("after", (++batch)->front().target);
}

void note_stream() {
  samplers::StreamSampler sampler(7);
  while (const auto request = sampler.next(3)) note("size", text_of(request->size()));
  sampler.reset(2);
  while (const auto request = sampler.next(3)) note("size", text_of(request->size()));
}

}  // namespace

void observe_data() {
  ATTEMPT(samplers::SequentialSampler sampler(7); note_epoch(sampler));
  ATTEMPT(note_stream());
  for (const std::size_t ranks : {1, 3, 4}) {
    for (const bool duplicates : {false, true}) {
      scenario(text_of(ranks, " ranks, duplicates ", duplicates), [&] {
        ATTEMPT(note_shares<samplers::DistributedSequentialSampler>(10, ranks, duplicates));
        ATTEMPT(note_shares<samplers::DistributedRandomSampler>(10, ranks, duplicates));
      });
    }
  }
  for (const std::size_t workers : {0, 2}) {
    scenario(text_of(workers, " workers"), [&] {
      ATTEMPT(note_pictures(DataLoaderOptions().workers(workers)));
      ATTEMPT(note_pictures(DataLoaderOptions(3).workers(workers)));
      ATTEMPT(
          note_pictures(DataLoaderOptions(3).workers(workers).drop_last(true).max_jobs(workers)));
      ATTEMPT(note_failure(workers));
    });
  }
  datasets::TensorDataset rows(sample({4, 2}, 0));
  OBSERVE(rows.get(2).data);
  OBSERVE(rows.get(4).data);
  OBSERVE(rows.map(transforms::Stack<TensorExample>()).get_batch({3, 1}).data);
  OBSERVE(transforms::Normalize<>(0.5, 2)(sample({2, 2}, 0, kFloat64)));
  ATTEMPT(datasets::MNIST("/no/such/folder"));
  ATTEMPT(*torch::data::make_data_loader(Pictures())->end());
}

}  // namespace accrue::test

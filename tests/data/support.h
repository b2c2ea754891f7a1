// Datasets whose behaviour a test chooses, and reading a whole epoch.
#pragma once

#include <accrue/data.h>
#include <accrue/serialize.h>

#include <functional>
#include <numeric>
#include <sstream>
#include <vector>

namespace accrue::test {

using Indices = std::vector<std::size_t>;
using Batches = std::vector<Indices>;

inline Indices first_indices(std::size_t count) {
  Indices indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

template <class Sample>
struct FunctionDataset : data::Dataset<FunctionDataset<Sample>, Sample> {
  FunctionDataset(std::optional<std::size_t> samples, std::function<Sample(std::size_t)> function)
      : count(samples), make(std::move(function)) {}

  Sample get(std::size_t index) override { return make(index); }
  std::optional<std::size_t> size() const override { return count; }

  std::optional<std::size_t> count;
  std::function<Sample(std::size_t)> make;
};

/// Each sample is its index. `visit` is called with it first.
inline FunctionDataset<std::size_t> numbers(std::optional<std::size_t> count,
                                            const std::function<void(std::size_t)>& visit = {}) {
  return {count, [visit](std::size_t index) {
            if (visit) visit(index);
            return index;
          }};
}

template <class Dataset>
auto in_order(Dataset dataset, data::DataLoaderOptions options = {}) {
  return data::make_data_loader<data::samplers::SequentialSampler>(std::move(dataset), options);
}

template <class Loader>
auto epoch_of(const Loader& loader) {
  return std::vector(loader->begin(), loader->end());
}

/// Saves `source`, and loads that into `target`.
template <class Target, class Source>
void restore(Target& target, const Source& source) {
  std::stringstream file;
  accrue::save(source, file);
  accrue::load(target, file);
}

template <class T>
std::vector<T> joined(const std::vector<std::vector<T>>& batches) {
  std::vector<T> all;
  for (const std::vector<T>& batch : batches) all.insert(all.end(), batch.begin(), batch.end());
  return all;
}

}  // namespace accrue::test

// Kernels on the arena's plain pointers: accrue's, peers' and users'.
#include "bench/own/entry.h"
#include "bench/own/own.h"

namespace worker {
namespace {

using namespace accrue;

/// Makes the step that does some tensors on one stream.
using MakeShare = std::function<Step(const Layout&, const Pairs&, Stream)>;

/// Tensors go to the streams in turn. If there are too few, each is cut up first.
std::vector<Pairs> deal(const Layout& layout, const Pairs& pairs, std::int64_t streams) {
  const std::int64_t cuts = std::ssize(pairs) < streams ? streams : 1;
  std::vector<Pairs> shares(streams);
  std::int64_t turn = 0;
  for (const Pair& pair : pairs) {
    const std::int64_t piece = (pair.count / cuts / layout.alignment + 1) * layout.alignment;
    for (std::int64_t at = 0; at < pair.count; at += piece) {
      shares[turn++ % streams].push_back(
          {static_cast<std::byte*>(pair.sum) + at * layout.sum_size(),
           static_cast<const std::byte*>(pair.term) + at * layout.stride * layout.term_size(),
           std::min(piece, pair.count - at)});
    }
  }
  return shares;
}

/// Holds the stream up, and then puts the sums back as they are now. That undoes any of a
/// kernel's work which runs on another stream, where no event would time it.
void undo_what_runs_early(const Operands& operands, Stream stream) {
  Tensors sums, originals;
  for (const Pair& pair : operands.layout.pairs(operands.set(0))) {
    sums.push_back(operands.sum_of(pair));
    originals.push_back(sums.back().clone());
  }
  stream.synchronize();
  cuda_services().stall(stream.handle());
  for (std::size_t i = 0; i < sums.size(); ++i) sums[i].copy_(originals[i]);
}

Job on_streams(const Arguments& arguments, const Place& place, const MakeShare& make) {
  std::vector<Stream> streams{place.stream()};
  while (std::ssize(streams) < arguments.number("streams")) streams.emplace_back(place.device());
  const bool stalls = place.device().is_cuda() && arguments.text("verb") != "probe";
  const auto before_check = [stalls, stream = streams[0]](const Operands& operands) {
    if (stalls) undo_what_runs_early(operands, stream);
  };
  const auto step_on = [&](const Operands& operands, std::byte* set) -> Step {
    const Layout& layout = operands.layout;
    if (streams.size() == 1) return make(layout, layout.pairs(set), streams[0]);
    std::vector<Step> steps;
    for (const Pairs& share : deal(layout, layout.pairs(set), std::ssize(streams))) {
      steps.push_back(make(layout, share, streams[steps.size()]));
    }
    // The first stream starts and ends the step, so its events time them all.
    return [streams, steps] {
      for (std::size_t i = 1; i < streams.size(); ++i) streams[i].wait_stream(streams[0]);
      for (const Step& step : steps) step();
      for (std::size_t i = 1; i < streams.size(); ++i) streams[0].wait_stream(streams[i]);
    };
  };
  return over_sets(arguments, step_on, before_check);
}

Step typed_calls(const Layout& layout, const Pairs& pairs, Stream stream) {
  return with_type(layout.sum_type, [&]<class Sum>(Sum) {
    return with_type(layout.term_type, [&]<class Term>(Term) -> Step {
      return [pairs, stream] {
        for (const Pair& pair : pairs) {
          kernels::accumulate(static_cast<Sum*>(pair.sum), static_cast<const Term*>(pair.term),
                              pair.count, 1, stream);
        }
      };
    });
  });
}

Step list_calls(const Layout& layout, const Pairs& pairs, Stream stream, bool together) {
  std::vector<kernels::Span> sums, terms;
  for (const Pair& pair : pairs) {
    sums.emplace_back(pair.sum, layout.sum_type, pair.count);
    terms.push_back({pair.term, layout.term_type, {pair.count}, {layout.stride}});
  }
  if (together) return [=] { kernels::accumulate(sums, terms, {}, stream); };
  return [=] {
    for (std::size_t i = 0; i < sums.size(); ++i)
      kernels::accumulate(sums[i], terms[i], {}, stream);
  };
}

}  // namespace

Job accrue_kernel(const Arguments& arguments, const Place& place) {
  const bool together = arguments.text("family") == "accumulate list";
  return on_streams(arguments, place, [&](const Layout& layout, const Pairs& pairs, Stream stream) {
    return together || layout.stride != 1 ? list_calls(layout, pairs, stream, together)
                                          : typed_calls(layout, pairs, stream);
  });
}

Job library_kernel(const Arguments& arguments, const Place& place) {
  const detail::BenchKernel kernel =
      *load_kernels(arguments.text("library")).at(arguments.number("kernel"));
  return on_streams(arguments, place, [&](const Layout& layout, const Pairs& pairs, Stream stream) {
    auto* handle = kernel.is_cuda ? static_cast<CUstream_st*>(stream.handle()) : nullptr;
    return [kernel, pairs, handle, stride = layout.stride] {
      for (const Pair& pair : pairs) {
        kernel.call(kernel.function, pair.sum, pair.term, pair.count, stride, handle);
      }
    };
  });
}

}  // namespace worker

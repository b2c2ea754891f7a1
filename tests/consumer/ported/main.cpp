// A program in libtorch's spelling. It learns to tell upright bars from flat ones.
#include <torch/torch.h>

namespace {

struct Bars : torch::data::datasets::Dataset<Bars> {
  torch::data::Example<> get(std::size_t index) override {
    using torch::indexing::Slice;
    const auto number = static_cast<std::int64_t>(index);
    const torch::Tensor image = torch::randn({1, 6, 6}) * 0.1;
    image.index_put_({0, number / 2 % 6, Slice()}, 1);
    return {number % 2 == 0 ? image : image.transpose(1, 2), torch::tensor(number % 2)};
  }
  torch::optional<std::size_t> size() const override { return 96; }
};

torch::nn::Sequential make_model() {
  return torch::nn::Sequential(
      torch::nn::Conv2d(torch::nn::Conv2dOptions(1, 4, 3).padding(1)), torch::nn::BatchNorm2d(4),
      torch::nn::ReLU(), torch::nn::MaxPool2d(6), torch::nn::Flatten(), torch::nn::Linear(4, 2));
}

}  // namespace

int main() try {
  torch::manual_seed(0);
  torch::nn::Sequential model = make_model();
  torch::optim::RMSprop optimizer(model->parameters(), 0.01);
  const auto loader = torch::data::make_data_loader(Bars().map(torch::data::transforms::Stack<>()),
                                                    torch::data::DataLoaderOptions(16).workers(2));
  for (int epoch = 0; epoch < 10; ++epoch) {
    for (const auto& batch : *loader) {
      optimizer.zero_grad();
      torch::nn::functional::cross_entropy(model->forward(batch.data), batch.target).backward();
      optimizer.step();
    }
  }
  std::stringstream file;
  torch::save(model, file);
  torch::nn::Sequential served = make_model();
  torch::load(served, file);

  served->eval();
  const c10::InferenceMode guard;
  std::int64_t right = 0;
  for (const auto& batch : *loader) {
    right += served->forward(batch.data).argmax(1).eq(batch.target).sum().item<std::int64_t>();
  }
  std::cout << right << " of 96 are right\n";
  return right >= 90 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}

#include "tests/accumulate/reference_sums.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace accrue::test::reference_sums {
namespace {

Matrix transpose(const Matrix& a) { return {a[0], a[2], a[1], a[3]}; }

Matrix product(const Matrix& a, const Matrix& b) {
  return {a[0] * b[0] + a[1] * b[2], a[0] * b[1] + a[1] * b[3], a[2] * b[0] + a[3] * b[2],
          a[2] * b[1] + a[3] * b[3]};
}

template <class Operation>
Matrix zip(Matrix a, const Matrix& b, Operation operation) {
  std::ranges::transform(a, b, a.begin(), operation);
  return a;
}

/// The matrix that picks these rows when it multiplies from the left.
Matrix selection(std::array<int, 2> rows) {
  Matrix result{};
  result[rows[0]] = result[2 + rows[1]] = 1;
  return result;
}

Matrix forward(const Layer& layer, const Matrix& h, const Matrix& p) {
  switch (layer.kind) {
    case Layer::Linear:
    case Layer::Transposed: return product(h, transpose(p));
    case Layer::Product: return product(h, p);
    case Layer::Elementwise: return zip(h, p, std::multiplies());
    default: return zip(h, product(selection(layer.rows), p), std::plus());
  }
}

/// The gradients of h and of p, from g, that of the result.
std::pair<Matrix, Matrix> backward(const Layer& layer, const Matrix& h, const Matrix& p,
                                   const Matrix& g) {
  switch (layer.kind) {
    case Layer::Linear:
    case Layer::Transposed: return {product(g, p), product(transpose(g), h)};
    case Layer::Product: return {product(g, transpose(p)), product(transpose(h), g)};
    case Layer::Elementwise: return {zip(g, p, std::multiplies()), zip(g, h, std::multiplies())};
    default: return {g, product(transpose(selection(layer.rows)), g)};
  }
}

}  // namespace

void Sum::add(const Matrix& term, double rounding) {
  defined = true;
  value = zip(value, term, std::plus());
  slack += rounding;
}

void Sum::scale(double factor, double epsilon) {
  for (double& each : value) each *= factor;
  slack = slack * factor + epsilon * magnitude();
}

double Sum::magnitude() const {
  double greatest = 0;
  for (const double each : value) greatest = std::max(greatest, std::abs(each));
  return greatest + slack;
}

std::vector<Matrix> contributions(const std::vector<Layer>& layers, const Matrix& input,
                                  const std::vector<Matrix>& parameters, double seed) {
  std::vector<Matrix> inputs = {input};
  for (const Layer& layer : layers) {
    inputs.push_back(forward(layer, inputs.back(), parameters[layer.parameter]));
  }
  std::vector<Matrix> results(layers.size());
  Matrix g = {seed, seed, seed, seed};
  for (std::size_t k = layers.size(); k-- > 0;) {
    std::tie(g, results[k]) = backward(layers[k], inputs[k], parameters[layers[k].parameter], g);
  }
  return results;
}

}  // namespace accrue::test::reference_sums

// The recurrent cells of families/recurrent.h, written as the functors of families/maps.h are.
// Include maps.inl first.
//
// `at.load(k, block)` and `at.store(k, block, value)` reach the same units of one sample, in a
// block of operand k. Operands are counted from out[0] to the last of `in`.

struct CellStep {
  enum Operands : int { kH, kSaved, kNewState, kHidden, kOldState, kCount };

  template <class At>
  ACCRUE_FN void operator()(CellKind kind, const At& at) const {
    const auto sum = at.load(kSaved, 0) + at.load(kHidden, 0);
    if (kind == CellKind::Tanh || kind == CellKind::Relu) {
      const auto h = kind == CellKind::Tanh ? Tanh()(sum) : Relu()(sum);
      at.store(kSaved, 0, h);
      return at.store(kH, 0, h);
    }
    // The input and forget gates of an LSTM, or the reset and update gates of a GRU.
    const auto first = Sigmoid()(sum);
    const auto keep = Sigmoid()(at.load(kSaved, 1) + at.load(kHidden, 1));
    const auto hidden = at.load(kHidden, 2);
    const auto fresh =
        Tanh()(at.load(kSaved, 2) + (kind == CellKind::Gru ? first * hidden : hidden));
    const auto old = at.load(kOldState, 0);
    at.store(kSaved, 0, first);
    at.store(kSaved, 1, keep);
    at.store(kSaved, 2, fresh);
    if (kind == CellKind::Gru) {
      at.store(kSaved, 3, hidden);
      return at.store(kH, 0, fma(keep, old - fresh, fresh));
    }
    const auto output = Sigmoid()(at.load(kSaved, 3) + at.load(kHidden, 3));
    const auto c = fma(keep, old, first * fresh);
    at.store(kSaved, 3, output);
    at.store(kNewState, 0, c);
    at.store(kH, 0, output * Tanh()(c));
  }
};

struct CellStepGrad {
  enum Operands : int { kInputGrad, kHiddenGrad, kStateGrad, kHGrad, kSaved, kOldState, kCount };

  template <class At>
  ACCRUE_FN void operator()(CellKind kind, const At& at) const {
    const auto grad = at.load(kHGrad, 0);
    const auto first = at.load(kSaved, 0);
    if (kind == CellKind::Tanh) return at.store(kInputGrad, 0, TanhGrad()(grad, first));
    if (kind == CellKind::Relu) return at.store(kInputGrad, 0, ReluGrad()(grad, first));
    const auto keep = at.load(kSaved, 1);
    const auto fresh = at.load(kSaved, 2);
    const auto last = at.load(kSaved, 3);
    const auto old = at.load(kOldState, 0);
    if (kind == CellKind::Gru) {
      const auto of_fresh = TanhGrad()(fma(-grad, keep, grad), fresh);
      const auto of_reset = SigmoidGrad()(of_fresh * last, first);
      const auto of_update = SigmoidGrad()(grad * (old - fresh), keep);
      at.store(kInputGrad, 0, of_reset);
      at.store(kInputGrad, 1, of_update);
      at.store(kInputGrad, 2, of_fresh);
      at.store(kHiddenGrad, 0, of_reset);
      at.store(kHiddenGrad, 1, of_update);
      at.store(kHiddenGrad, 2, of_fresh * first);
      return at.store(kStateGrad, 0, grad * keep);
    }
    const auto squashed = Tanh()(fma(keep, old, first * fresh));
    const auto of_c = at.load(kStateGrad, 0) + TanhGrad()(grad * last, squashed);
    at.store(kInputGrad, 0, SigmoidGrad()(of_c * fresh, first));
    at.store(kInputGrad, 1, SigmoidGrad()(of_c * old, keep));
    at.store(kInputGrad, 2, TanhGrad()(of_c * first, fresh));
    at.store(kInputGrad, 3, SigmoidGrad()(grad * squashed, last));
    at.store(kStateGrad, 0, of_c * keep);
  }
};

/// Where the operands of a step lie. Absent ones are null.
template <class T, class Step>
struct CellOperands {
  explicit CellOperands(const Call& call)
      : kind(call.params.as<CellParams>().kind),
        rows(call.writes[0].sizes[0]),
        width(call.reads[0].sizes[1] / (std::is_same_v<Step, CellStep> ? gate_count(kind) : 1)) {
    int k = 0;
    for (const std::span<const Operand> operands : {call.writes, call.reads}) {
      for (const Operand& each : operands) {
        data[k] = static_cast<T*>(each.data);
        row_length[k++] = each.present() ? each.sizes[1] : 0;
      }
    }
  }

  ACCRUE_FN T* address(int k, std::int64_t row, int block, std::int64_t unit) const {
    return data[k] + row * row_length[k] + block * width + unit;
  }

  CellKind kind;
  std::int64_t rows;
  std::int64_t width;
  T* data[Step::kCount];
  std::int64_t row_length[Step::kCount];
};

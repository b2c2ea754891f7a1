// Comparisons, which give 1 or 0, and selection. See families/maps.h.

struct Equal : Map<Op::Equal, 2, kIntegers> {
  template <class V>
  ACCRUE_FN V operator()(V a, V b) const {
    return select(a == b, V(1), V(0));
  }
};

struct NotEqual : Map<Op::NotEqual, 2, kIntegers> {
  template <class V>
  ACCRUE_FN V operator()(V a, V b) const {
    return select(a == b, V(0), V(1));
  }
};

struct Less : Map<Op::Less, 2, kIntegers> {
  template <class V>
  ACCRUE_FN V operator()(V a, V b) const {
    return select(a < b, V(1), V(0));
  }
};

struct LessEqual : Map<Op::LessEqual, 2, kIntegers> {
  template <class V>
  ACCRUE_FN V operator()(V a, V b) const {
    return select(a <= b, V(1), V(0));
  }
};

struct IsFinite : Map<Op::IsFinite, 1, kIntegers> {
  template <class V>
  ACCRUE_FN V operator()(V x) const {
    return select(is_finite(x), V(1), V(0));
  }
};

struct Where : Map<Op::Where, 3, kIntegers> {
  template <class V>
  ACCRUE_FN V operator()(V condition, V yes, V no) const {
    return select(condition == V(0), no, yes);
  }
};

using Comparisons = OpList<Equal, NotEqual, Less, LessEqual, IsFinite, Where>;

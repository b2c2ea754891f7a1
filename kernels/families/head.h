// A language model's head: the PickLogSoftmax of rows.h on the logits x @ weight^T, which are not
// stored. Both operations take LabelParams.
//
// Head      out: result [rows], statistics [rows, 3]; in: x, weight, labels
// HeadGrad  out: dlogits; in: x, weight, labels, statistics, the result's gradient
//
// x [rows, features] and weight [classes, features] have any strides and one half-precision type,
// and there are rows and classes. Head takes all the classes, and HeadGrad those from `first_class`
// on. dlogits has their type, and is aligned to 16 bytes. So is each of its rows, whose elements
// are neighbours: the gap after a row may be overwritten.
#pragma once

#include "kernels/families/rows.h"

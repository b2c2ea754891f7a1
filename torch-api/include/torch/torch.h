// libtorch's main header, implemented by accrue. docs/porting.md lists what is supported.
#pragma once

#include <accrue/autograd.h>
#include <accrue/cuda.h>
#include <accrue/data.h>
#include <accrue/nn.h>
#include <accrue/ops.h>
#include <accrue/optim.h>
#include <accrue/serialize.h>
#include <torch/detail/macros.h>
#include <torch/detail/spellings.h>

// Programs rely on libtorch to include these.
#include <stdlib.h>  // NOLINT(modernize-deprecated-headers): without it, abs(0.5) is that of an int.

#include <algorithm>
#include <atomic>
#include <cassert>
#include <chrono>
#include <climits>
#include <cmath>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <limits>
#include <list>
#include <map>
#include <mutex>
#include <numeric>
#include <queue>
#include <set>
#include <sstream>
#include <stack>
#include <thread>
#include <unordered_map>
#include <unordered_set>
#include <variant>

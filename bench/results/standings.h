// What a run says of each row and each kernel, in the words that the terminal and the page share.
#pragma once

#include "bench/results/figures.h"
#include "bench/results/format.h"

namespace cli::bench {

/// The first case in which the kernel behind `row` was wrong, or null.
const Case* where_wrong(const Results& results, const Case& work, const Row& row);

/// `work`, in which a kernel that is wrong anywhere in `results` is wrong too, and has no time.
Case without_wrong_kernels(const Results& results, Case work);
Results without_wrong_kernels(const Results& results);

/// Throws unless `baseline` is empty or one of the names of the rows.
void require_baseline(const std::string& baseline, const Strings& rows);

/// Says how to read the columns.
Strings legend(const Results& results);
Strings column_names();

/// The row's figures, one for each column, or none if it was not measured.
Strings cells_of(const Case& work, const Row& row, const std::string& baseline);
std::string remark_on(const Case& work, const Row& row);

/// The lines under a case's rows.
Strings remarks_on(const Case& work);

/// Such as "accrue's own targets: 3 met, 1 missed." Empty if there are none.
std::string count_targets(const Results& results);

/// How each of the user's kernels did against accrue, the baseline, the best peer and the limit. If
/// there is none, how accrue did.
std::vector<List> standings(const Results& results);

}  // namespace cli::bench
